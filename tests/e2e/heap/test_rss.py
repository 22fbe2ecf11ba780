"""`report rss` against the kernel and a workload's known amounts, and what counts as a leak."""

import math
import re
from pathlib import Path

import pytest
from support.harness import needs_root, recording, report, running, tell, unsanitized, workload
from support.scripted import MS, Script

MIB = 1 << 20


def kernel_rss(pid):
    return 1024 * int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@needs_root
@unsanitized("the allocator must be glibc's")
@pytest.mark.parametrize(
    "options, expected",
    [
        ([], {"malloc": 20, "other anonymous": 13}),
        (
            ["-e", "heap", "--heap-interval", "1"],
            {"malloc live": 16, "malloc free": 10, "other anonymous": 7},
        ),
    ],
)
def test_the_parts_are_the_workloads_and_add_up_to_the_kernels_figure(trace, options, expected):
    with running(workload("memory_habits"), "parts") as program:
        program.stdout.readline()
        with recording(trace, "-p", program.pid, *options):
            start = kernel_rss(program.pid)
            assert tell(program) == "done"
            end = kernel_rss(program.pid)
    rss = report(trace, "rss")
    for key, truth in ("start_bytes", start), ("end_bytes", end):
        assert sum(row[key] for row in rss["rows"]) == rss[key] == pytest.approx(truth, abs=MIB / 4)
    grown = {r["part"]: round(r["growth_bytes"] / MIB) for r in rss["rows"] if r["part"] != "files"}
    assert {part: n for part, n in grown.items() if n} == {"stacks": 3, "shared": 5, **expected}
    assert ("-e heap" in " ".join(rss["notes"])) == (not options)


def course(mib_at, seconds=10):
    script = Script(events="faults").thread("app")
    for step in range(1, 10 * seconds + 1):
        size = int(mib_at(step / 10) * MIB)
        script.add("resident", 100 * step * MS, tid=0, private_bytes=size, anonymous_bytes=size)
    return script


def leaks(script, trace):
    return [f for f in report(script.write(trace), "summary")["findings"] if f["kind"] == "leak"]


@pytest.mark.parametrize(
    "mib_at",
    [
        lambda t: 50 + 2 * t,
        lambda t: 50 + 2 * t + 30 * (round(10 * t) % 4 == 1),  # Buffers come and go.
        lambda t: min(500 * t, 500) + 2 * t,  # After a warm-up.
        lambda t: 50 + 2 * max(t - 4, 0),  # The load begins late.
    ],
)
def test_a_steady_climb_is_a_leak_of_its_rate(trace, mib_at):
    (leak,) = leaks(course(mib_at), trace)
    seconds = (leak["end_ns"] - leak["start_ns"]) / 1e9
    assert leak["impact_bytes"] / seconds == pytest.approx(2 * MIB, rel=0.15)
    assert "app (pid 10)" in leak["text"] and "touched" not in leak["text"]


def test_a_long_recording_is_judged_whole(trace):
    assert leaks(course(lambda t: 50 + t / 10, 300), trace)[0]["impact_bytes"] > 29 * MIB
    assert not leaks(course(lambda t: 50 + min(t, 250) / 10, 300), trace)


@pytest.mark.parametrize(
    "mib_at",
    [
        lambda t: 50 + 20 * min(t, 8),  # A cache fills.
        lambda t: 200 - 150 * math.exp(-t / 4),  # Its hit rate rises.
        lambda t: 50 + 100 * (t > 9),
        lambda t: 50 + 40 * (t % 3),  # Garbage.
        lambda t: 50 + t / 10,
    ],
)
def test_other_courses_are_no_leak(trace, mib_at):
    assert not leaks(course(mib_at), trace)


def test_a_brief_climb_and_a_finished_job_are_no_leaks_but_a_killed_one_is(trace):
    assert not leaks(course(lambda t: 50 * t, 2), trace)
    assert not leaks(course(lambda t: 50 * t).add("exit", 10_001 * MS), trace)
    assert leaks(course(lambda t: 50 * t).add("exit", 10_001 * MS, status=9), trace)


def test_a_range_has_its_own_ends(trace):
    rss = report(course(lambda t: 10 * t).write(trace), "rss", "--from", "1.95s", "--to", "5.05s")
    assert [(r["part"], r["start_bytes"], r["end_bytes"]) for r in rss["rows"]] == [
        ("other anonymous", 20 * MIB, 50 * MIB)
    ]


@pytest.mark.parametrize("flags", [1, 2], ids=["windows", "go"])
def test_malloc_is_not_said_to_predate_a_heap_that_cannot_split_it(trace, flags):
    script = Script(events="heap").thread("app")
    script.add("heap_start", 0, method=2, interval=MIB, flags=flags)
    for step in 1, 2:
        size = step * 8 * MIB
        # One area, in varints: it is malloc's, starts at 0, and is all resident.
        areas = bytes([1, 0] + [0x80, 0x80, 0x80, 4 * step] * 2)
        script.add("resident", step * MS, tid=0, anonymous_bytes=size, flags=1, areas=areas)
    rss = report(script.write(trace), "rss")
    assert [(row["part"], row["growth_bytes"]) for row in rss["rows"]] == [("malloc", 8 * MIB)]
    (note,) = rss["notes"]
    assert "both live and free" in note
