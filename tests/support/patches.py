"""Checks that --call's patches leave a program as it was."""

import contextlib
import platform
import signal

import pytest
from support.harness import TRACECTL, recording, rows_by, run, running, tell, wait_until, workload

CLOCKS = "/sys/devices/system/clocksource/clocksource0/available_clocksource"
needs_patches = pytest.mark.skipif(
    platform.machine() != "x86_64" or "tsc" not in open(CLOCKS).read().split(),
    reason="patches need x86-64 with a stable time stamp counter",
)


def code_is_as_in_file(pid, name):
    """Compares the executable mappings of the files whose paths have that name in them."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in open(f"/proc/{pid}/maps"):
            span, rights, offset, _, _, *path = line.split()
            if "x" not in rights or name not in "".join(path):
                continue
            start, end = (int(address, 16) for address in span.split("-"))
            with open(path[0], "rb") as file:
                file.seek(int(offset, 16))
                stored = file.read(end - start)
            memory.seek(start)
            if memory.read(len(stored)) != stored:
                return False
    return True


def own_mappings(pid):
    return sum("/memfd:tracer-" in line for line in open(f"/proc/{pid}/maps"))


@contextlib.contextmanager
def stressed():
    """The workload, which must then end well."""
    with running(workload("patch_stress")) as target:
        assert tell(target) == "ok"
        yield target
        assert tell(target) == "ok"
        target.stdin.close()
        assert target.wait() == 0


def attach_repeatedly(trace, target, times, **kwargs):
    mappings = set()
    for _ in range(times):
        with recording(trace, "-e", "cpu", "-p", target.pid, "--call", "busy_*", **kwargs):
            assert tell(target) == "ok"
        assert any(
            row["method"] != "uprobe" for row in rows_by("function", trace, "calls").values()
        )
        wait_until(lambda: code_is_as_in_file(target.pid, "patch_stress"), "the old code")
        mappings.add(own_mappings(target.pid))
    # A function that a signal handler kept the first recording from has its trampolines already.
    assert len(mappings) == 1


def kill_at(trace, target, syscall, number, env):
    """Kills tracectl, or the process that detaches, at such a call. False if neither got there."""
    log = trace.with_suffix(".strace")
    inject = f"inject={syscall}:signal=KILL:when={number}"
    command = [TRACECTL, "record", "-o", trace, "-e", "cpu", "-d", "1ms", "-p", target.pid]
    strace = ["strace", "-f", "-o", log, "-e", f"trace={syscall}", "-e", inject]
    run(*strace, *command, "--call", "busy_*", env=env, status=None)
    assert tell(target) == "ok"
    return signal.SIGKILL.name in log.read_text()
