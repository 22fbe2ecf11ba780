"""Reports of long traces: a window reads only its chunks, and ended processes are not kept."""

import random
import re
import struct
from collections import Counter, namedtuple

import pytest

from support.harness import TRACECTL, need, report, run, tracectl, unsanitized
from support.readings import on, readings
from support.scripted import BLOCKED, MS, START, Script

SEGMENTS, SEGMENT_MS, CHUNK_MS = 16, 100, 20
WINDOW_MS = (630, 670)
READ_ON_BYTES = 4 << 20
# What needs waits, stalls or findings follows those that cross the window's end; see
# tracectl-report(1).
READS_ON = re.compile(r"^(report|diff)$|waits|stalls|--html|rows")
Chunk = namedtuple("Chunk", "start end type first_ms")


def chunks_of(data):
    """By tracer-trace(5)."""
    at = 16
    while at < len(data):
        kind, _, _, stored, _, first = struct.unpack_from("<5IQ", data, at + 8)
        yield Chunk(at, at + 64 + stored, kind, (first - START) / MS)
        at += 64 + stored


def step_add(script, time, noise):
    """A little of everything, but for kinds that a view would have to search in vain."""
    stack = ["main", "work"]
    script.add("sample", time, event="cpu-clock", period=MS, stack=stack)
    script.add("alloc", time, stack=stack, addr=time, size=64, interval=1)
    script.add("fault", time, addr=4096)
    script.add("switch_out", time + 1, state=BLOCKED, syscall=1)
    script.add("wakeup", time + 500, waker=2, period_ns=1)
    script.add("switch_in", time + 600)
    script.add("wait", time + 700, syscall=1, one_in=1, stack=stack)
    script.add("syscall", time + 800, nr=0, duration_ns=800, ret=1, data=noise)


@pytest.fixture(scope="module")
def long_traces(tmp_path_factory):
    """13 MB, with its index and without."""
    directory, noise = tmp_path_factory.mktemp("growth"), random.Random(1)
    script = Script(events="cpu,syscalls,sched,faults,heap").thread("app")
    script.thread("sleeper", tid=11, state=BLOCKED)
    for ms in range(SEGMENTS * SEGMENT_MS):
        if ms and ms % CHUNK_MS == 0:
            (script.flush if ms % SEGMENT_MS else script.segment)(ms * MS)
        step_add(script, ms * MS + 1000, noise.randbytes(8192))
    indexed = script.write(directory / "indexed.trc", end=SEGMENTS * SEGMENT_MS * MS)
    data = indexed.read_bytes()
    chunks = list(chunks_of(data))
    (directory / "cut.trc").write_bytes(data[: chunks[-2].start])
    return {"indexed": indexed, "cut": directory / "cut.trc", "chunks": chunks}


def reads_of(trace, argv, log):
    """The offset and size of each read of the trace, by any thread, as strace saw them."""
    calls = "trace=read,readv,pread64,preadv,preadv2,mmap,sendfile,splice"
    strace = ["strace", "-ff", "-qq", "-s0", "-P", trace, "-e", calls, "-e", "signal=none"]
    run(*strace, "-o", log / "reads", TRACECTL, *argv, text=False)
    for path in list(log.glob("reads.*")):
        for line in path.read_text().splitlines():
            found = re.fullmatch(r"pread64\(.*, (\d+)\) += (\d+)", line)
            assert found, line
            yield int(found[1]), int(found[2])
        path.unlink()


@unsanitized("the leak checker cannot run under strace")
@pytest.mark.parametrize("file", ["indexed", "cut"])
@pytest.mark.parametrize("origin", [0, SEGMENTS * SEGMENT_MS], ids=["from start", "from end"])
def test_a_window_reads_only_its_chunks(long_traces, tmp_path, file, origin):
    need("strace")
    trace, chunks = long_traces[file], long_traces["chunks"]
    window = [f"--{key}={ms - origin}ms" for key, ms in zip(("from", "to"), WINDOW_MS)]
    start = max(c.start for c in chunks if c.type == 1 and c.first_ms < WINDOW_MS[0])
    end = max(c.end for c in chunks if c.first_ms <= WINDOW_MS[1])
    far_end = min(c.end for c in chunks if c.end >= end + READ_ON_BYTES)
    assert far_end - start < chunks[-1].end / 2
    assert report(trace, "flat", *window)["samples"] == WINDOW_MS[1] - WINDOW_MS[0]

    for reading in readings("work", tmp_path / "page.html"):
        limit = far_end if READS_ON.search(" ".join(map(str, reading))) else end
        reads = list(reads_of(trace, [*on(reading, trace), *window], tmp_path))
        assert any(start < offset < end for offset, _ in reads), reading
        for offset, size in reads:
            # Headers, the facts at the start and the index are the only exceptions.
            is_landmark = size <= 64 or offset < chunks[0].end or offset >= chunks[-2].start
            assert is_landmark or start <= offset <= limit - size, reading
        if file == "indexed":
            assert not any(chunks[0].end < at < start for at, _ in reads), reading
            assert not any(limit < at < chunks[-2].start for at, _ in reads), reading


def test_a_wait_that_outlasts_the_reading_is_pointed_out(long_traces):
    def notes(*window):
        return " ".join(report(long_traces["indexed"], "waits", *window)["notes"])

    assert "where reading stopped" in notes("--to=100ms")
    assert "where reading stopped" not in notes("--to=1500ms") + notes()


CHILDREN = 700


@pytest.fixture(scope="module")
def forks(tmp_path_factory):
    """Child n runs for n us, sleeps for 2n, leaks 100 bytes, and wakes its parent once it exits."""
    script = Script(events="cpu,syscalls,sched,faults,heap").thread("parent")
    script.add("mapping", 0, start=0x1000, size=0x1000, prot=3, path="/touched")
    script.add("mapping", 0, start=0x8000, size=0x1000, prot=1, path="/untouched")
    for n in range(1, CHILDREN + 1):
        time, child = n * 3 * MS, {"pid": 1000 + n, "tid": 1000 + n}
        script.add("fork", time, parent_pid=10, parent_tid=10, comm="parent", **child)
        script.add("switch_out", time, state=BLOCKED, syscall=62)
        script.add("switch_in", time, **child)
        script.add("alloc", time, stack=["main", "leak"], addr=64, size=100, interval=1, **child)
        script.add("fault", time, addr=0x1000, **child)
        script.add("switch_out", time + n * 1000, state=BLOCKED, syscall=36, **child)
        time += n * 3000
        script.add("wakeup", time, waker=2, period_ns=1, **child)
        script.add("switch_in", time, **child)
        script.add("wait", time, syscall=36, one_in=1, stack=["main", "nap"], **child)
        script.add("comm", time, comm=f"child{n}", **child).add("exit", time, **child)
        script.add("wakeup", time, waker_pid=1000 + n, waker_tid=1000 + n, period_ns=1)
        script.add("switch_in", time).add("wait", time, syscall=62, one_in=1, stack=["reap"])
    path = tmp_path_factory.mktemp("forks") / "forks.trc"
    return script.write(path, end=(CHILDREN + 1) * 3 * MS)


def test_waits_of_ended_threads_keep_their_names_and_totals(forks):
    rows = report(forks, "waits")["rows"]
    every = range(1, CHILDREN + 1)
    assert Counter((row["comm"], row["waker"], row["total_ns"]) for row in rows) == Counter(
        [(f"child{n}", "[interrupt]", n * 2000) for n in every]
        + [("parent", f"child{n}", n * 3000) for n in every]
    )
    places = report(forks, "waits", "--by", "stack")["rows"]
    assert [(row["stack"], row["count"], row["total_ns"]) for row in places] == [
        (["reap"], CHILDREN, sum(every) * 3000),
        (["nap", "main"], CHILDREN, sum(every) * 2000),
    ]


@pytest.mark.parametrize("view", ["sched", "waits", "maps", "maps --sort=faults"])
def test_a_limit_gives_the_first_rows_and_counts_the_rest(forks, view):
    whole, limited = report(forks, *view.split()), report(forks, *view.split(), "--limit=5")
    assert len(whole["rows"]) > CHILDREN
    assert limited == {**whole, "rows": whole["rows"][:5]}
    text = tracectl("report", *view.split(), "--limit=5", "-i", forks).stdout
    assert f"{len(whole['rows']) - 5:,} more rows" in text


def test_a_process_gives_up_its_heap_at_its_exit(forks):
    heap = report(forks, "heap")
    assert (heap["live_bytes"], heap["peak_bytes"]) == (CHILDREN * 100, 100)
    assert heap["rows"][0]["max_lifetime_ns"] == CHILDREN * 3000


def test_maps_has_all_that_a_process_ended_with(forks):
    rows = report(forks, "maps")["rows"]
    assert Counter((row["object"], row["faults"]) for row in rows) == {
        ("/touched", 1): CHILDREN,
        ("/touched", 0): 1,
        ("/untouched", 0): CHILDREN + 1,
    }


def test_late_events_are_counted(tmp_path):
    script = Script().thread("app").samples(["main"], 3)
    script.events += [(5 * MS, f"mark {time} 0 10 10") for time in (MS, MS + 1)]
    trace = script.write(tmp_path / "late.trc")
    assert report(trace, "info")["late"] == 2
    assert "2 late events" in tracectl("report", "-i", trace).stdout
