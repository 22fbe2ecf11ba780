"""Faults, mappings, scheduling, counters and tracepoints, against the kernel's own accounts."""

import json
import os
import re
import time

import pytest
from support.harness import (
    TRACECTL,
    dump,
    need,
    needs_root,
    record,
    recording,
    report,
    run,
    tell,
    tracectl,
)
from support.harness import workload
from support.known_calls import known_calls

pytestmark = needs_root
PAGE = 4096


def test_faults_match_getrusage_and_pagemap(trace):
    with known_calls() as target, recording(trace, "-p", target.pid):
        start, faults, frame = map(int, tell(target, "touch 500").split())
    inside = [
        event
        for event in dump(trace, "--kind", "fault")
        if start <= int(event["addr"], 16) < start + 500 * PAGE
    ]
    assert faults >= 500
    assert [int(event["addr"], 16) for event in inside] == [start + i * PAGE for i in range(500)]
    assert int(inside[0]["phys"], 16) == frame * PAGE and inside[0]["page_size"] == PAGE
    rows = report(trace, "maps")["rows"]
    assert any(
        int(r["start"], 16) <= start < int(r["end"], 16) and r["faults"] >= 500 for r in rows
    )


def test_faults_recorded_plus_lost_add_up(trace):
    with known_calls() as target:
        tell(target, "touch 1")
        with recording(trace, "-p", target.pid, "-e", "faults", "--buffer", "4k"):
            faults = int(tell(target, "touch 20000").split()[1])
    events = dump(trace, "--kind", "fault,lost")
    lost = sum(event["count"] for event in events if event["kind"] == "lost")
    recorded = sum(event["kind"] == "fault" for event in events)
    assert faults <= recorded + lost <= faults + 5


def test_the_mmap_family(trace):
    with known_calls() as target, recording(trace, "-p", target.pid, "-e", "mmap"):
        first, moved, end = map(int, tell(target, "remap").split())
    events = dump(trace, "--kind", "mmap,syscall")
    assert [(e["op"], int(e["addr"], 16), e["size"]) for e in events] == [
        ("mmap", first, 3 * PAGE),
        ("mremap", moved, 900 * PAGE),
        ("mprotect", moved, PAGE),
        ("munmap", moved, 900 * PAGE),
        ("brk", end, 0),
    ]


@pytest.mark.parametrize("attach", [False, True], ids=["launched", "attached"])
def test_mappings_carry_build_ids(trace, attach):
    need("readelf")
    program = workload("known_calls")
    if attach:
        with known_calls() as target:
            record(trace, "-p", target.pid, "-d", "50ms")
    else:
        record(trace, "--", program)
    expected = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    code = [e for e in dump(trace, "--kind", "mapping") if e["path"] == str(program.resolve())]
    assert [e["build_id"] for e in code if "x" in e["prot"]] == [expected]


def test_switches_match_getrusage(trace):
    with known_calls() as target, recording(trace, "-t", target.pid, "-e", "sched"):
        before = time.monotonic_ns()
        switches = int(tell(target, "nap 50"))
        after = time.monotonic_ns()
    events = dump(trace, "--kind", "switch_out,wakeup")
    sleeps = [e for e in events if e["kind"] == "switch_out" and e["state"] in (3, "blocked")]
    # Beside the naps, it goes back to sleep for the next line.
    assert 40 <= switches <= len(sleeps) <= switches + 2
    wakeups = [e for e in events if e["kind"] == "wakeup"]
    assert wakeups[0]["waker_tid"] == os.getpid() and before <= wakeups[0]["time_ns"] <= after
    (row,) = report(trace, "sched")["rows"]
    assert row["blocked_ns"] >= 50 * 1_900_000


def test_samples_account_for_the_cpu_time(trace):
    def cpu_ns(pid):
        return int(open(f"/proc/{pid}/schedstat").read().split()[0])

    with known_calls() as target, recording(trace, "-p", target.pid, "-e", "cpu-clock", "-F", 2000):
        before = cpu_ns(target.pid)
        while cpu_ns(target.pid) - before < 500e6:
            tell(target, "loop 200000")
        used = cpu_ns(target.pid) - before
    samples = dump(trace, "--kind", "sample")
    assert {sample["event"] for sample in samples} == {"cpu-clock"}
    assert len(samples) * 500_000 == pytest.approx(used, rel=0.2)
    assert any(re.search("do_syscall_64|getppid", " ".join(s["stack"])) for s in samples)


def test_a_named_counter(trace):
    with known_calls() as target:
        tell(target, "touch 1")
        with recording(trace, "-p", target.pid, "-e", "minor-faults"):
            faults = int(tell(target, "touch 300").split()[1])
    assert faults <= report(trace, "flat", "--event", "minor-faults")["samples"] <= faults + 5


def test_tracepoints_with_their_fields(trace):
    events = "syscalls:sys_exit_chdir,task:task_rename,sched:sched_process_exec"
    with known_calls() as target, known_calls() as bystander:
        with recording(trace, "-p", target.pid, "-e", events):
            tell(bystander, "everywhere 50")
            tell(target, "everywhere 20")
            tell(target, "rename")
            tell(target, "exec")
    hits = dump(trace, "--kind", "tracepoint")

    def fields(name):
        return [hit.get("fields", hit) for hit in hits if hit["event"] == name]

    assert [hit["ret"] for hit in fields("syscalls:sys_exit_chdir")] == [-2] * 20
    assert fields("task:task_rename")[0]["newcomm"] == "renamed"
    assert [hit["filename"] for hit in fields("sched:sched_process_exec")] == ["/bin/sh"]


def test_events_lists_what_record_takes(trace):
    rows = {row["name"]: row for row in json.loads(tracectl("events", "--json").stdout)["rows"]}
    assert rows["cpu-clock"]["available"] and rows["sched:sched_switch"]["type"] == "tracepoint"
    assert "sched:sched_switch" not in tracectl("events", "block:*").stdout
    done = record(trace, "-e", "cycles", "--", "true", status=None)
    assert (done.returncode == 0) == rows["cycles"]["available"]


@pytest.mark.parametrize("event", ["nonsense", "sched:nonsense", "../x:y", ":", "ftrace:print"])
def test_an_unknown_event_names_the_cure(trace, event):
    done = record(trace, "-e", event, "--", "true", status=None)
    assert done.returncode in (1, 2) and not trace.exists()
    assert "tracectl events" in done.stderr and done.stderr.count("\n") == 1


HIDE_BTF = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'


@pytest.mark.parametrize(
    "prefix, cause, cure",
    [
        (("unshare", "--mount", "sh", "-c", HIDE_BTF, "sh"), "no BTF", "CONFIG_DEBUG_INFO_BTF"),
        (("setpriv", "--bounding-set", "-sys_admin,-bpf,-perfmon"), "refuses BPF", "container"),
        (("setpriv", "--bounding-set", "-sys_admin,-perfmon"), "refuses BPF", "container"),
        (("setpriv", "--bounding-set", "-all"), "no permission", "container"),
    ],
    ids=["no-btf", "no-bpf", "no-perfmon", "no-capabilities"],
)
def test_a_kernel_that_refuses_gets_one_line_and_the_old_file_stays(trace, prefix, cause, cure):
    need(prefix[0])
    trace.write_text("old")
    done = run(*prefix, TRACECTL, "record", "-o", trace, "--", "echo", "ran", status=1)
    assert cause in done.stderr and cure in done.stderr and done.stderr.count("\n") == 1
    assert trace.read_text() == "old" and not done.stdout
