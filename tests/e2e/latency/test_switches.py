"""Every switch and wake-up is in the trace, and CPU time is whole, by the kernel's own counts."""

import contextlib
import os
import re
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median_low

import pytest
from support.harness import dump, need, needs_root, record, report, rows_by, run, running, workload
from support.harness import recording, tell, tracectl, wait_until, wait_until_asleep
from support.load_checks import lost
from support.outside import last_cpu, pin
from support.scripted import MS, Script
from support.service import proc_text

RESTORED, WAKER_UNKNOWN, RUNNING, RUNNABLE, BLOCKED = 1, 3, 1, 2, 3
MARK = re.compile(r"(\d+) +(\d+)\.(\d{9}): (?:PERF_RECORD_SWITCH (IN|OUT))?")
# A sample just before each switch from one of the workload's threads straight to another.
DIRECT_SWITCHES = "-e", "sched:sched_switch", "--filter", 'next_comm == "turns"'


def skipping_hooks(one_in):
    """Without the second sight of each switch that newer kernels give."""
    hidden = "sched_exit_tp" if one_in else ""
    return {**os.environ, "TRACER_DROP_HOOKS": str(one_in), "TRACER_HIDE_TRACEPOINT": hidden}


def times_by_perf(data):
    """For each thread, the time that followed each kind of switch, and the time of its last.

    perf marks OUT before a context switch and IN after it, so the switch is no thread's time, where
    the kernel counts it as running. At 10 us each that is 1% here. So every IN is moved back by
    what a switch from one of these threads straight to another usually took.
    """
    script = run("perf", "script", "-i", data, "--show-switch-events", "--ns", "-F", "tid,time")
    marks = [
        (int(tid), way, int(seconds + fraction))
        for tid, seconds, fraction, way in MARK.findall(script.stdout)
    ]
    switch_ns = median_low(
        end - start
        for (_, first, _), (_, left, start), (_, came, end) in zip(marks, marks[1:], marks[2:])
        if (first, left, came) == ("", "OUT", "IN")
    )
    times, last = defaultdict(Counter), {}
    for tid, way, time in (mark for mark in marks if mark[1]):
        time -= switch_ns if way == "IN" else 0
        if tid in last:
            times[tid][last[tid][0]] += time - last[tid][1]
        last[tid] = way, time
    return times, {tid: time for tid, (_, time) in last.items()}


def assert_no_step_is_missing(events):
    """A thread goes out, is woken if it slept, and comes in. It may also be woken early."""
    places = {}
    for event in events:
        place, kind = places.get(event["tid"]), event["kind"]
        if kind == "switch_out":
            assert place in (None, "on"), event
            places[event["tid"]] = "asleep" if event["state"] == BLOCKED else "ready"
        elif kind == "switch_in":
            assert place in (None, "ready"), event
            places[event["tid"]] = "on"
        elif place == "asleep":
            places[event["tid"]] = "ready"


@needs_root
@pytest.mark.parametrize("drop", [0, 4], ids=["as-they-come", "hooks-skipped"])
def test_switches_and_times_agree_with_the_kernel_and_perf(trace, tmp_path, drop):
    need("perf")
    data = tmp_path / "perf.data"
    perf = "perf", "record", "-q", "-N", "-B", "--no-bpf-event", *DIRECT_SWITCHES, "--switch-events"
    # A switch from an outsider takes longer than those that can be timed, so let there be few.
    favoured = "nice", "-n", -20, workload("turns"), "crowded"
    command = *perf, "-k", "monotonic", "-o", data, *favoured
    env = skipping_hooks(drop)
    tids = list(map(int, record(trace, "-e", "sched", "--", *command, env=env).stdout.split()))
    events = dump(trace, "--kind", "switch_in,switch_out,wakeup")
    assert_no_step_is_missing(event for event in events if event["tid"] in tids)

    usage = {event["tid"]: event for event in dump(trace, "--kind", "usage") if event["last"]}
    rows, (theirs, last_switch) = rows_by("tid", trace, "sched"), times_by_perf(data)
    assert len(tids) == 3
    for tid in tids:
        row, counted = rows[tid], usage[tid]
        assert row["switches"] == counted["voluntary_switches"] + counted["involuntary_switches"]
        on_cpu = theirs[tid]["IN"] + counted["time_ns"] - last_switch[tid]
        first = next(e for e in events if e["tid"] == tid and e["kind"] == "switch_in")
        (born,) = dump(trace, "--kind", "fork", "--tid", tid)
        off = theirs[tid]["OUT"] + first["time_ns"] - born["time_ns"]
        assert row["running_ns"] == pytest.approx(on_cpu, rel=0.01)
        assert row["runnable_ns"] + row["blocked_ns"] == pytest.approx(off, rel=0.01)

    restored = sum(e["kind"] == "switch_in" and e["flags"] == RESTORED for e in events)
    assert lost(trace, "switch") == restored
    assert not drop or restored > 20
    assert not drop or sum(e.get("waker") == WAKER_UNKNOWN for e in events) > 10


@needs_root
def test_threads_that_wait_for_a_cpu_at_the_attach_are_not_taken_to_run(trace):
    with contextlib.ExitStack() as stack:
        rivals = [stack.enter_context(running("sha256sum", "/dev/zero")).pid for _ in range(6)]
        for pid in rivals:
            pin(pid, last_cpu())
        record(trace, "-e", "sched", "-p", ",".join(map(str, rivals)), "-d", "50ms")
    states = [event["state"] for event in dump(trace, "--kind", "thread")][: len(rivals)]
    # The CPU may change hands once while they are listed.
    assert RUNNABLE in states and states.count(RUNNING) <= 2, states


@needs_root
def test_a_wakeup_that_overtakes_the_switch_is_not_forgotten(trace, tmp_path):
    """Skipped hooks leave a few wakers in 1,000 unknown, but none of these: they have no sleep.

    A futex wait that is ended before its thread tries to sleep needs no wake-up, so perf counts.
    """
    need("perf")
    counted = tmp_path / "counted"
    perf = "perf", "stat", "-x,", "-o", counted, "-e", "sched:sched_waking"
    command = *perf, "--filter", 'comm == "sleeper"', workload("turns"), "race"
    sleeper = int(record(trace, "-e", "sched", "--", *command).stdout)
    events = dump(trace, "--kind", "switch_in,switch_out,wakeup")
    assert_no_step_is_missing(events)
    theirs = int(counted.read_text().splitlines()[-1].split(",")[0])
    ours = [event for event in events if event["kind"] == "wakeup" and event["tid"] == sleeper]
    assert len(ours) >= theirs > 20000
    recent = defaultdict(lambda: ("", ""))
    for event in events:
        if event.get("waker") == WAKER_UNKNOWN:
            assert recent[event["tid"]] != ("wakeup", "switch_out"), event
        recent[event["tid"]] = recent[event["tid"]][1], event["kind"]


@needs_root
@pytest.mark.parametrize("events", ["cpu", "sched"])
@pytest.mark.parametrize("case", ["processes", "threads", "exec"])
def test_cpu_time_is_the_kernels(trace, case, events):
    theirs = int(record(trace, "-e", events, "--", workload("turns"), case).stdout)
    ours = rows_by("name", trace, "stat")["cpu-time"]["value"]
    # The kernel's figure has the launcher's time before the exec, and lacks the last exit.
    assert ours == pytest.approx(theirs, rel=0.01, abs=5 * MS)


def test_a_counter_that_shared_the_hardware_is_scaled_and_flagged(trace):
    script = Script(events="cycles,instructions").thread("app")
    script.samples(["a"], 10, event="cycles").samples(["a"], 30, event="instructions")
    for name, ran in ("cycles", 100), ("instructions", 400):
        times = {"enabled_ns": 400 * MS, "running_ns": ran * MS}
        script.add("multiplexing", 500 * MS, tid=0, pid=0, event=name, **times)
    answer = report(script.write(trace), "stat")
    rows = {row["name"]: (row["value"], row["source"]) for row in answer["rows"]}
    assert rows["cycles"] == (40 * MS, "scaled samples")
    assert rows["instructions"] == (30 * MS, "samples")
    (note,) = answer["notes"]
    assert "cycles" in note and "25.0%" in note


@needs_root
def test_a_wait_has_its_stack_though_no_hook_saw_the_one_before_it_end(trace):
    script = """if True:
        import sys, time
        def second(): time.sleep(1000)
        def first(): print(flush=True); sys.stdin.readline()
        first(); second()
    """

    def is_described(function):
        events = tracectl("dump", "-i", trace, "--kind", "wait", "--json", status=None).stdout
        return f'"{function}"' in events

    with running("/usr/bin/python3", "-c", script) as target:
        target.stdout.readline()
        wait_until_asleep(target.pid)
        with recording(trace, "-p", target.pid, env=skipping_hooks(1)):
            wait_until(lambda: is_described("first"), "the first wait's stack")
            print(file=target.stdin, flush=True)
            wait_until(lambda: "nanosleep" in proc_text(target.pid, "wchan"), "the second wait")
    (last,) = (row for row in report(trace, "waits")["rows"] if row["unfinished"])
    assert "second" in last["stack"] and report(trace, "info")["lost"]


@needs_root
def test_the_second_sight_misses_no_switch_not_even_the_first(trace):
    if b"btf_trace_sched_exit_tp" not in Path("/sys/kernel/btf/vmlinux").read_bytes():
        pytest.skip("this kernel has no sched_exit_tp")
    with running("cat") as target:
        tell(target)
        wait_until_asleep(target.pid)
        with recording(trace, "-p", target.pid, env={**os.environ, "TRACER_DROP_HOOKS": "1"}):
            tell(target)
            wait_until_asleep(target.pid)
    kinds = [event["kind"] for event in dump(trace, "--kind", "switch_in,switch_out")]
    assert kinds and kinds == ["switch_in", "switch_out"] * (len(kinds) // 2)
    assert report(trace, "info")["lost"] == 0
