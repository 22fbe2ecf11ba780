"""A window's figures depend neither on what follows it, nor on where the checkpoint before it is."""

import pytest

from harness import report
from scripted import BLOCKED, MS, Script

POLL = 7


@pytest.fixture
def shell(tmp_path):
    """All in one chunk: sh maps a file, swaps it for another at 200 ms, and execs at 300 ms."""
    script = Script(events="cpu,syscalls,sched,faults").thread("sh")
    script.add("command", 0, argv=b"sh\0")
    script.add("mapping", 0, start=0x1000, size=0x1000, prot=1, path="/early")
    script.samples(["main"], 1, start=MS)
    script.add("syscall", 10 * MS, nr=POLL, duration_ns=10 * MS)
    script.add("syscall", 50 * MS, nr=POLL, duration_ns=10 * MS)
    script.add("mmap", 200 * MS, op=1, addr=0x1000, size=0x1000)
    script.add("mapping", 201 * MS, start=0x8000, size=0x1000, prot=1, path="/late")
    script.add("exec", 300 * MS, old_tid=10, began_ns=1, comm="app", argv=b"app\0")
    return script.write(tmp_path / "shell.trc")


def test_maps_are_those_at_the_end_of_the_window(shell):
    assert [row["object"] for row in report(shell, "maps", "--to=100ms")["rows"]] == ["/early"]
    assert [row["object"] for row in report(shell, "maps", "--to=250ms")["rows"]] == ["/late"]


def test_a_later_name_does_not_reach_into_the_window(shell):
    rows = report(shell, "sched", "--to=100ms", "--comm=sh")["rows"]
    assert [(row["comm"], row["running_ns"]) for row in rows] == [("sh", 100 * MS)]
    assert report(shell, "sched", "--to=100ms", "--comm=app")["rows"] == []
    rows = report(shell, "flat", "--by=thread", "--to=100ms")["rows"]
    assert [row["comm"] for row in rows] == ["sh"]


def test_maps_leave_out_a_process_that_ended_before_the_window(tmp_path):
    script = Script().thread("app").add("mapping", 0, start=0x1000, size=0x1000, path="/gone")
    trace = script.add("exit", MS).write(tmp_path / "ended.trc")
    assert len(report(trace, "maps")["rows"]) == 1
    assert report(trace, "maps", "--from=2ms")["rows"] == []
