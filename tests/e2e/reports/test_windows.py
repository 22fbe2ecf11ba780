"""A window's figures depend neither on what follows it, nor on the checkpoint before it."""

import random

import pytest

from support.harness import report
from support.scripted import BLOCKED, MS, Script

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


@pytest.mark.parametrize("window", [[], ["--to=100ms"]])
def test_stalls_are_chosen_by_the_name_at_their_time(shell, window):
    def durations(comm):
        return [r["duration_ns"] for r in report(shell, "stalls", "--comm", comm, *window)["rows"]]

    assert (durations("sh"), durations("app")) == ([30 * MS], [])


@pytest.fixture(scope="module")
def long_stall(tmp_path_factory):
    """A stall from 10 ms to 900 ms, over a checkpoint at 100 ms and 6 MiB from 200 to 800 ms."""
    script, noise = Script(events="syscalls,sched").thread("app"), random.Random(1)
    script.thread("sleeper", tid=11, state=BLOCKED)
    script.add("syscall", 10 * MS, nr=POLL, duration_ns=10 * MS).segment(100 * MS)
    for ms in range(200, 800, 10):
        script.add("mark", ms * MS, text=noise.randbytes(100 << 10)).flush(ms * MS + 1)
    script.add("syscall", 1000 * MS, nr=POLL, duration_ns=100 * MS)
    return script.write(tmp_path_factory.mktemp("windows") / "stall.trc")


@pytest.mark.parametrize(
    "window, whole", [("--to=700ms", True), ("--to=50ms", False), ("--from=500ms", False)]
)
def test_a_stall_that_the_reading_cuts_is_pointed_out(long_stall, window, whole):
    stalls = report(long_stall, "stalls", window)
    assert [(r["duration_ns"] == 890 * MS, r["partial"]) for r in stalls["rows"]] == [
        (whole, not whole)
    ]
    assert any("longer than shown" in note for note in stalls["notes"]) != whole


@pytest.mark.parametrize("view", [["waits"], ["waits", "--idle-last"], ["waits", "--by=stack"]])
def test_every_view_of_waits_says_where_reading_stopped(long_stall, view):
    assert "where reading stopped" in " ".join(report(long_stall, *view, "--to=50ms")["notes"])
    assert "where reading stopped" not in " ".join(report(long_stall, *view)["notes"])


def heap_figures(trace, *options):
    heap = report(trace, "heap", *options)
    return heap["live_bytes"], heap["peak_bytes"]


@pytest.mark.parametrize("end", ["exit", "drop", "exec"])
@pytest.mark.parametrize("known_from", ["alloc", "checkpoint"])
def test_a_heap_ends_with_its_process_however_it_became_known(tmp_path, known_from, end):
    """One process holds 1,000 bytes, and 500 from 15 ms to its end at 20; then another has 700."""
    script = Script(events="heap").thread("first").thread("second", tid=20, pid=20)
    script.add("heap_start", 0, method=1, interval=1)
    block = {"stack": ["main", "first"], "size": 500, "interval": 1}
    if known_from == "alloc":
        script.add("alloc", 0, addr=0x1000, **block).add("alloc", 0, addr=0x2000, **block)
    else:
        script.add("heap_live", 0, stack=block["stack"], allocs=2, bytes=1000)
    script.add("free", 15 * MS, addr=0x1000, lifetime_ns=15 * MS, **block).add(end, 20 * MS)
    script.add("alloc", 40 * MS, 20, 20, stack=["main", "second"], addr=64, size=700, interval=1)
    trace = script.write(tmp_path / "heaps.trc")
    assert heap_figures(trace, "--from=10ms") == (1200, 1000)
    assert heap_figures(trace, "--from=30ms") == (700, 700)
    assert heap_figures(trace, "--from=30ms", "--to=35ms") == (0, 0)
    assert report(trace, "heap", "--by=time", "--from=10ms")["rows"][-1]["live_bytes"] == 700


def test_freeing_an_old_block_of_another_thread_leaves_ones_own_live(tmp_path):
    script = Script(events="heap").thread("app").thread("other", tid=11)
    block = {"stack": ["main", "make"], "size": 100, "interval": 1}
    script.add("alloc", MS, tid=11, addr=0x1000, **block).add("alloc", 2 * MS, addr=0x2000, **block)
    script.segment(3 * MS).add("free", 4 * MS, addr=0x1000, lifetime_ns=3 * MS, **block)
    assert heap_figures(script.write(tmp_path / "threads.trc"), "--tid=10") == (100, 100)


def test_a_peak_before_the_window_hides_no_growth_in_it(tmp_path):
    script, site = Script(events="heap").thread("app"), {"stack": ["main", "leak"], "interval": 1}
    script.add("alloc", MS, addr=1 << 20, size=1 << 20, **site).add("free", 2 * MS, addr=1 << 20)
    for i in range(100):
        script.add("alloc", (100 + i) * MS, addr=4096 + 100 * i, size=100, **site)
    rows = report(script.write(tmp_path / "peak.trc"), "heap", "--from=50ms")["rows"]
    assert rows[0]["growth_bytes"] == pytest.approx(5000, rel=0.1)
