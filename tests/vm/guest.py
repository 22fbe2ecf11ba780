"""A QEMU guest with systemd and no network, driven through a serial port."""

import contextlib
import os
import re
import socket
import subprocess
import tarfile
import tempfile
from pathlib import Path

from support.harness import BUILD

CACHE = Path(os.environ.get("VM_CACHE", BUILD / "vm"))
# The last is the newest of Debian 13's backports. It alone preempts kernel code.
KERNELS = ("6.1", "6.12", "backports")
ARM64_KERNELS = ("arm64-6.1", "arm64-16k")
EXCHANGE_SIZE = 1 << 30
# For the packages in /opt/tests.
SET_UP = """
useradd --create-home member
useradd --create-home outsider
dpkg -i /opt/tests/*.deb
usermod -aG tracer member
systemctl start tracer
"""


class Guest:
    """Files travel as a tar archive on a second disk, which both sides read uncached."""

    def __init__(self, kernel, directory, port):
        self.kernel = kernel
        self.directory = directory
        self.port = port

    def console(self):
        return (self.directory / "console").read_text(errors="replace")

    def monitor(self, command):
        """What QEMU's own monitor says, which answers even if the guest is stuck."""
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(10)
            monitor.connect(str(self.directory / "monitor"))
            monitor.sendall(f"{command}\n".encode())
            said = b""
            while said.count(b"(qemu) ") < 2 and (more := monitor.recv(65536)):
                said += more
        return said.decode(errors="replace")

    def read_line(self):
        try:
            line = self.port.readline()
        except TimeoutError:
            line = None
            print(*re.findall(r"RIP=.*", self.monitor("info registers -a")), sep="\n")
        assert line, f"the guest does not answer; its console says:\n{self.console()[-6000:]}"
        return line

    def run(self, script, status=0):
        """Runs bash as root, to the first failure. It must give this status, unless None."""
        self.port.write(f"set -eo pipefail\n{script}\0".encode())
        self.port.flush()
        code, *sizes = map(int, self.read_line().split())
        out, err = (self.port.read(size).decode(errors="replace") for size in sizes)
        assert status in (None, code), f"{script}\ngave {code}:\n{out}{err}"
        return subprocess.CompletedProcess(script, code, out, err)

    def put(self, directory, *paths):
        """Copies files or folders of the host into a directory of the guest."""
        with open(self.directory / "exchange", "r+b") as disk:
            with tarfile.open(fileobj=disk, mode="w") as archive:
                for path in paths:
                    archive.add(path, Path(path).name)
            blocks = disk.tell() // (1 << 20) + 1
        self.run(
            f"mkdir -p {directory}; set +o pipefail\n"
            f"dd if=/dev/exchange iflag=direct bs=1M count={blocks} status=none |"
            f" tar -x --no-same-owner --touch -C {directory}"
        )

    def get(self, path, directory):
        """Copies a file of the guest, or the files of a folder, into a directory of the host."""
        self.run(
            f"tar -c -P {path} | dd of=/dev/exchange bs=1M iflag=fullblock conv=fsync status=none"
        )
        with tarfile.open(self.directory / "exchange", "r:") as archive:
            for file in filter(tarfile.TarInfo.isfile, archive):
                copy = Path(directory) / Path(file.name).name
                copy.write_bytes(archive.extractfile(file).read())


def x86_machine(kernel):
    """The start of QEMU's command, and words for the kernel."""
    # With QEMU's default vendor, the kernel offers no conversion from the TSC.
    return (
        "qemu-system-x86_64 -cpu qemu64,vendor=GenuineIntel".split()
        + ["-serial", "chardev:console", "-serial", "chardev:agent"],
        "console=ttyS0 tsc=reliable no_timer_check" + (kernel == "backports") * " preempt=full",
    )


def arm64_machine(kernel):
    # It signs pointers, by a cheaper hash than the architecture's. The agent wants the second port.
    return (
        "qemu-system-aarch64 -machine virt -cpu max,pauth-impdef=on,sve=off,sme=off".split()
        # Its clock counts instructions, so a sample can fall on any, however busy the host is.
        # With fewer than 500 million a second, programs end before the writer has read their files.
        + ["-icount", "shift=1"]
        + ["-serial", "chardev:console", "-chardev", "null,id=unused"]
        + ["-device", "pci-serial-2x,chardev1=unused,chardev2=agent"]
        + [word for path in CACHE.glob(f"{kernel}/initrd") for word in ("-initrd", path)],
        "console=ttyAMA0",
    )


def qemu_command(kernel, directory, port, cpus):
    is_arm64 = kernel in ARM64_KERNELS
    machine, words = (arm64_machine if is_arm64 else x86_machine)(kernel)
    disk = CACHE / ("arm64/disk.img" if is_arm64 else "disk.img")
    # With a thread for each CPU, QEMU can keep running the int3 that the kernel plants for a moment
    # while it turns a tracepoint on or off; that CPU then traps for ever. One thread cannot.
    return [
        *machine,
        *("-accel", "tcg,thread=single", "-smp", str(cpus), "-m", str(1280 + 128 * cpus)),
        *"-nodefaults -display none -nic none -no-reboot".split(),
        *("-kernel", CACHE / kernel / "vmlinuz"),
        "-append",
        "root=PARTUUID=7ace7ace-01 rw rootwait quiet panic=-1 mitigations=off cryptomgr.notests "
        + words,
        *("-drive", f"file={disk},format=raw,if=none,id=root,snapshot=on"),
        *("-drive", f"file={directory}/exchange,format=raw,if=none,id=exchange,cache=unsafe"),
        *("-device", "nvme,serial=guest"),
        *("-device", "nvme-ns,drive=root,nsid=1", "-device", "nvme-ns,drive=exchange,nsid=2"),
        *("-monitor", f"unix:{directory}/monitor,server=on,wait=off"),
        *("-chardev", f"file,id=console,path={directory}/console"),
        *("-chardev", f"socket,id=agent,fd={port}"),
    ]


@contextlib.contextmanager
def boot(kernel, timeout=240, cpus=2):
    """A fresh guest; whatever it writes to its disk is thrown away."""
    ours, theirs = socket.socketpair()
    ours.settimeout(timeout)
    with ours, theirs, tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        with open(directory / "exchange", "wb") as disk:
            disk.truncate(EXCHANGE_SIZE)
        (directory / "console").touch()
        command = qemu_command(kernel, directory, theirs.fileno(), cpus)
        with subprocess.Popen(command, pass_fds=[theirs.fileno()]) as qemu:
            try:
                theirs.close()
                guest = Guest(kernel, directory, ours.makefile("rwb"))
                guest.read_line()
                yield guest
            finally:
                qemu.kill()
