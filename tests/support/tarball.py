"""The tarball of `make dist`, unpacked into another system's files and run there."""

import json
import os
import signal
import subprocess
from pathlib import Path

from support.harness import BUILD, ROOT, need, run, running, wait_until, workload

CONDA = Path(os.environ.get("DIST_CONDA", BUILD / "dist/conda"))
SYSROOT = CONDA / f"{os.uname().machine}-conda-linux-gnu/sysroot"


def assert_every_source_works(doctor):
    failing = {row["name"]: row for row in json.loads(doctor.stdout)["rows"] if not row["works"]}
    # No service runs, and the machine may lack the hardware.
    assert failing.keys() <= {"daemon", "cycles", "pt"}, failing


def make_tarball():
    need("micromamba")
    outside_make = {name: text for name, text in os.environ.items() if name[:4] != "MAKE"}
    made = run("make", f"BUILD={os.path.relpath(BUILD, ROOT)}", "dist", cwd=ROOT, env=outside_make)
    return ROOT / made.stdout.split()[-1]


class Container:
    """A privileged container on the host's processes, with the tarball in /opt."""

    def __init__(self, root):
        self.root = root
        (root / "opt").mkdir(parents=True, exist_ok=True)
        run("tar", "-C", root / "opt", "-xf", make_tarball())
        self.argv = ROOT / "tests/ports/container", root, "/opt/tracer/bin/tracectl"

    def tracectl(self, *args):
        return run(*self.argv, *args)

    def report(self, view, *args):
        return json.loads(self.tracectl("report", view, *args, "--json").stdout)

    def check_a_process_of_the_hosts(self):
        steps = "stop", "calls=42", "thread", "calls=8", "burn=200"
        with running(workload("scripted"), *steps) as target:
            status = Path(f"/proc/{target.pid}/status")
            wait_until(lambda: "T (stopped)" in status.read_text(), "the target")
            with running(*self.argv, "record", "-p", target.pid, stderr=subprocess.PIPE) as client:
                assert any(line.startswith("Recording") for line in client.stderr)
                target.send_signal(signal.SIGCONT)
                said = client.stderr.read()
                assert client.wait() == 0, said
        calls = {row["name"]: row["calls"] for row in self.report("syscalls")["rows"]}
        assert calls["getppid"] == 50
        # The program's file, and so its names, are outside the container.
        assert ";burn" in self.tracectl("export", "--format", "folded", "-o", "-").stdout
        assert self.tracectl("report").stdout

    def compile(self, name, *args, **kwargs):
        old_glibc = f"--sysroot={SYSROOT}", f"-B{SYSROOT}/usr/lib64", f"-L{SYSROOT}/usr/lib64"
        run("cc", "-O2", "-D_GNU_SOURCE", *old_glibc, *args, "-o", self.root / name, **kwargs)

    def check_every_source(self):
        """doctor tries each on /bin/true, which has neither threads nor libdl."""
        if not (self.root / "bin/true").exists():
            (self.root / "bin").mkdir()
            self.compile("bin/true", "-xc", "-", input="int main(void) { return 0; }")
        assert_every_source_works(run(*self.argv, "doctor", "--json", status=None))

    def check_the_heap_of_its_own_program(self):
        self.compile("ledger", "-pthread", ROOT / "tests/workloads/heap_ledger.c")
        done = self.tracectl("record", "-e", "heap", "--heap-interval", 1, "--", "/ledger", 50)
        ledger = {row[0]: int(row[1]) for row in map(str.split, done.stdout.splitlines())}
        found = dict.fromkeys(ledger, 0)
        for row in self.report("heap")["rows"]:
            if row["stack"][0] in found:
                found[row["stack"][0]] += row["allocs"]
        assert found == ledger and ledger["by_malloc"] > 0
