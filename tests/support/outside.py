"""What holds a program up from outside: hogs, holders of locks, cold files and full queues."""

import contextlib
import os
import socket
import sys
import time

import pytest

from support.corpus import favour
from support.harness import ROOT, running

SOURCES = ROOT / "tests/workloads/outside"

# Takes a lock, says so, and lets go at the end of its input. The arguments: a file, then flock,
# posix or ofd, then sh or ex, then the range's start and length.
LOCKER = """
import fcntl, struct, sys
path, kind, mode, start, length = sys.argv[1:]
file = open(path, "a+")
if kind == "flock":
    fcntl.flock(file, fcntl.LOCK_SH if mode == "sh" else fcntl.LOCK_EX)
else:
    type_ = fcntl.F_RDLCK if mode == "sh" else fcntl.F_WRLCK
    command = fcntl.F_SETLKW if kind == "posix" else fcntl.F_OFD_SETLKW
    fcntl.fcntl(file, command, struct.pack("hhqqi4x", type_, 0, int(start), int(length), 0))
print("locked", flush=True)
sys.stdin.read()
"""


def locker(path, kind, mode="ex", start=0, length=0, prefix=(), **kwargs):
    arguments = [path, kind, mode, start, length]
    return running(*prefix, sys.executable, "-Sc", LOCKER, *arguments, **kwargs)


@contextlib.contextmanager
def holder(*args, **kwargs):
    """A locker that has its lock. Closing its stdin releases it."""
    with locker(*args, **kwargs) as process:
        assert process.stdout.readline() == "locked\n"
        yield process


def waits_for_lock(pid):
    with open("/proc/locks") as locks:
        waiting = [line.split() for line in locks if "->" in line]
    return any(str(pid) in fields or "OFDLCK" in fields for fields in waiting)


def last_cpu():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("an affinity needs two CPUs")
    return max(os.sched_getaffinity(0))


def pin(pid, cpu):
    for tid in os.listdir(f"/proc/{pid}/task"):
        os.sched_setaffinity(int(tid), {cpu})


@contextlib.contextmanager
def hog(cpu, program="sha256sum", **kwargs):
    with running(program, "/dev/zero", start_new_session=True, **kwargs) as process:
        pin(process.pid, cpu)
        favour(process.pid)
        yield process


def write_cold(path, size):
    """Makes a file that is on the disk, and not in memory."""
    with open(path, "wb") as file:
        file.write(os.urandom(size))
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def need_disk(directory, times_cpu=0.2):
    """Skips unless a sync there blocks its caller for that many times as long as it computes."""

    def clocks():
        with open("/proc/thread-self/schedstat") as accounts:
            runnable = int(accounts.read().split()[1])
        return time.monotonic_ns() - runnable - time.thread_time_ns(), time.thread_time_ns()

    with open(directory / "probe", "wb", buffering=0) as file:
        before = clocks()
        for _ in range(200):
            file.write(b"x")
            os.fdatasync(file.fileno())
        blocked, running_ = (end - start for start, end in zip(before, clocks()))
    if blocked < times_cpu * running_:
        pytest.skip(f"a sync in {directory} takes only {blocked // 200_000} us")


@contextlib.contextmanager
def full_listener():
    """A listening socket whose queue has no room until its next accept()."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:
        with socket.create_connection(listener.getsockname()):
            yield listener
