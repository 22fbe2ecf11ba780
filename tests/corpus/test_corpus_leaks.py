"""Programs whose memory grows: for good, or only for a while."""

import sys
import time

import pytest
from support.corpus import quick
from support.harness import ROOT, need, record, report, run, running, workload
from support.servers import get, gunicorn

PROGRAMS = ROOT / "tests/corpus/programs"
MIB = 1 << 20
SECONDS = 4
HEAP = ("-e", "heap,cpu,faults,mmap")
HABIT_RATE = 200 * 64 << 10


def watch(case, argv, *options):
    program = case.start(running(*argv))
    program.stdout.readline()
    with case.recording(program, *options):
        print(file=program.stdin, flush=True)
        time.sleep(SECONDS)


def rate_of(finding):
    return finding["impact_bytes"] / (finding["end_ns"] - finding["start_ns"]) * 1e9


@quick
def test_a_c_program_leaks(case):
    watch(case, [workload("memory_habits"), "leak"])
    leak = case.expect("leak", "session_open", "in malloc", "-e heap", absent=["reply_render"])
    assert rate_of(leak) == pytest.approx(HABIT_RATE, rel=0.2)


def test_the_heap_tells_who_allocated(case):
    watch(case, [workload("memory_habits"), "leak"], *HEAP)
    leak = case.expect("leak", "live heap", "allocated by session_open")
    assert rate_of(leak) == pytest.approx(HABIT_RATE, rel=0.4)


@pytest.mark.parametrize("options", [(), HEAP])
def test_mappings_are_never_unmapped(case, options):
    watch(case, [workload("memory_habits"), "mappings"], *options)
    case.expect("leak", "region_map", absent=["malloc", "reply_render"])


@pytest.mark.parametrize("options", [(), HEAP])
def test_a_cache_that_has_filled_is_no_leak(case, options):
    watch(case, [workload("memory_habits"), "cache"], *options)
    case.expect_healthy(busy=True)
    assert report(case.trace, "rss")["rows"][0]["growth_bytes"] > 8 * MIB


@quick
def test_fragmentation_is_no_leak(case):
    watch(case, [workload("memory_habits"), "fragments"], *HEAP)
    case.expect_healthy(busy=True)
    first = report(case.trace, "rss")["rows"][0]
    assert first["part"] == "malloc free" and first["growth_bytes"] > 40 * MIB


def visit(case, path):
    server = case.start(gunicorn(PROGRAMS / "visits.py"))
    with case.recording(server):
        start = time.monotonic()
        for request in range(40 * SECONDS):
            time.sleep(max(start + request / 40 - time.monotonic(), 0))
            get(server.url + path)


def test_gunicorn_leaks_small_objects(case):
    visit(case, "/leak")
    case.expect("leak", "python objects", "remember_visit")
    first = report(case.trace, "rss")["rows"][0]
    assert first["part"] == "python objects" and "remember_visit" in first["stack"]


def test_a_python_command_leaks_small_objects(case):
    script = """if True:
        import time, visits
        start = time.monotonic()
        for i in range(500):
            visits.remember_visit(visits.history)
            time.sleep(max(start + i / 100 - time.monotonic(), 0))"""
    command = [sys.executable, "-B", "-c", script]
    record(case.trace, "-e", "heap", "-d", f"{SECONDS}s", "--", *command, cwd=PROGRAMS)
    case.expect("leak", "live heap", "allocated by remember_visit")
    first = report(case.trace, "rss")["rows"][0]
    assert first["part"] == "python objects" and "remember_visit" in first["stack"]


def test_gunicorn_keeps_only_the_latest(case):
    visit(case, "/cache")
    case.expect_healthy(busy=True)


@pytest.fixture(params=["go", "node"])
def sessions(request, tmp_path):
    need(request.param)
    if request.param == "node":
        return ["node", PROGRAMS / "sessions.js"]
    run("go", "build", "-o", tmp_path / "sessions", PROGRAMS / "sessions.go")
    return [tmp_path / "sessions"]


def test_a_collected_heap_leaks(case, sessions):
    watch(case, [*sessions, "leak"])
    case.expect("leak", "managed heap", "openSession")


def test_gos_own_samples_name_the_leak_and_say_that_they_lag(case, tmp_path):
    need("go")
    run("go", "build", "-o", tmp_path / "sessions", PROGRAMS / "sessions.go")
    watch(case, [tmp_path / "sessions", "leak"], "-e", "heap")
    text = case.expect("leak")["text"]
    # Where collections are too few to show a climb, the finding is about resident memory.
    assert "managed heap" in text or ("by at least" in text and "main.openSession" in text)
    assert "outside the recorded" not in " ".join(report(case.trace, "heap")["notes"])


def test_a_collected_heap_warms_up(case, sessions):
    watch(case, [*sessions, "cache"])
    assert "leak" not in [finding["kind"] for finding in case.findings()]
