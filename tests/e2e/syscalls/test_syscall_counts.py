"""Syscalls are counted exactly, and losses add up."""

import collections
import json
import os
import re
import signal
import time

import pytest
from support.harness import (
    TRACECTL,
    dump,
    need,
    needs_root,
    record,
    recording,
    redis,
    report,
    rows_by,
    run,
    tell,
    tracectl,
    wait_until,
    unsanitized,
    workload,
)
from support.known_calls import known_calls
from support.scripted import Script
from support.service import helper_of, proc_text

pytestmark = needs_root
N = 2000
EXPECTED = {"getppid": 2 * N, "getuid": 3 * N, "getgid": N, "chdir": N}


def counts(trace, *args):
    return {name: row["calls"] for name, row in rows_by("name", trace, "syscalls", *args).items()}


def strace_counts(log):
    calls = (re.match(r"\d+\s+(\w+)\(", line) for line in log.read_text().splitlines())
    return collections.Counter(call[1] for call in calls if call)


def test_old_threads_new_threads_and_a_child_beside_a_busy_bystander(trace):
    with known_calls() as target, known_calls() as bystander:
        bystander.stdin.write("everywhere 20000\n" * 1000)
        bystander.stdin.flush()
        with recording(trace, "-p", target.pid):
            child = int(tell(target, f"everywhere {N}"))
    found = report(trace, "syscalls")
    assert found["complete"] and found["lost"] == 0
    rows = {row["name"]: row for row in found["rows"]}
    assert {name: rows[name]["calls"] for name in EXPECTED} == EXPECTED
    assert (rows["chdir"]["errors"], rows["getuid"]["errors"]) == (N, 0)
    assert counts(trace, "--pid", child)["getgid"] == N
    assert counts(trace, "--tid", target.old_tids[0])["getppid"] == N

    events = dump(trace)
    assert {event["pid"] for event in events} <= {0, target.pid, child}
    times = [event["time_ns"] for event in events]
    assert times == sorted(times)
    failed = next(event for event in events if event.get("name") == "chdir")
    assert (failed["path"], failed["ret"]) == ("/no/such/folder", -2)


def test_strace_sees_the_same_run_alike(trace, tmp_path):
    """Every call of the program from its exec on, as strace counts it in the same run."""
    need("strace")
    log = tmp_path / "strace.log"
    program = workload("known_calls")
    command = "strace", "-f", "-o", log, program
    record(trace, "--", *command, input=f"everywhere {N}\n")
    assert report(trace, "info")["lost"] == 0
    events = dump(trace, "--kind", "exec,fork,syscall")
    start = next(
        i for i, e in enumerate(events) if e["kind"] == "exec" and e["path"] == str(program)
    )
    pid = events[start]["pid"]
    pids = {pid} | {e["pid"] for e in events[start:] if e["kind"] == "fork"}
    ours = collections.Counter(
        e["name"] for e in events[start:] if e["kind"] == "syscall" and e["pid"] in pids
    )
    assert {name: ours[name] for name in EXPECTED} == EXPECTED
    assert ours == strace_counts(log)


def test_a_command_is_followed_from_its_exec(trace):
    record(trace, "--", workload("known_calls"), input="loop 10\n")
    calls = dump(trace, "--kind", "syscall")
    assert (calls[0]["name"], calls[0]["path"]) == ("execve", str(workload("known_calls")))
    assert [call["name"] for call in calls].count("exit_group") == 1


def test_the_32bit_entry_has_its_own_table(trace):
    with known_calls() as target, recording(trace, "-p", target.pid, "-e", "syscalls"):
        if tell(target, "int80 50") == "unsupported":
            pytest.skip("this kernel has no 32-bit entry")
    found = counts(trace)
    assert found["getpid"] == 50 and "writev" not in found


def test_calls_still_blocked_at_the_end_are_there(trace):
    with known_calls() as target:
        record(trace, "-p", target.pid, "-e", "syscalls", "-d", "300ms")
    blocked = {event["tid"]: event for event in dump(trace, "--kind", "syscall")}
    assert blocked[target.pid]["name"] == "read"
    assert [blocked[tid]["name"] for tid in target.old_tids] == ["futex", "futex"]
    assert all(blocked[tid]["duration_ns"] >= 300e6 for tid in target.old_tids)


def holds_hooks(pid):
    infos = [proc_text(pid, f"fdinfo/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")]
    return any(re.search(r"link_type:\s+(tracing|raw_tracepoint)", info) for info in infos)


@pytest.mark.parametrize("stalled", [False, True], ids=["running", "stalled"])
def test_recorded_plus_lost_is_what_was_done(trace, stalled):
    """The workload's other calls are the read before the loop, and a write and a read after."""
    calls = 300000
    with known_calls() as target:
        with recording(trace, "-t", target.pid, "-e", "syscalls", "--buffer", "4k") as client:
            collector = helper_of(client, "tracer-collect")
            if stalled:
                os.kill(collector, signal.SIGSTOP)
            tell(target, f"breaks {calls}")
            os.kill(collector, signal.SIGCONT)
            while open(f"/proc/{target.pid}/syscall").read().split()[0] != "0":
                pass
    found = report(trace, "syscalls")
    assert found["lost"] > 0
    assert sum(row["calls"] for row in found["rows"]) + found["lost"] == calls + 3
    assert sum(event["count"] for event in dump(trace, "--kind", "lost")) == found["lost"]
    assert "lost" in client.messages
    for view in [], ["flat"], ["syscalls"], ["sched"], ["maps"], ["stat"], ["info"]:
        shown = tracectl("report", *view, "-i", trace)
        assert "lost" in shown.stdout + shown.stderr and "--buffer" in shown.stdout + shown.stderr


def test_a_stalled_writer_costs_events_but_changes_no_times(trace):
    with known_calls() as target, recording(trace, "-p", target.pid, "-e", "syscalls") as client:
        writer = helper_of(client, "tracer-write")
        os.kill(writer, signal.SIGSTOP)
        tell(target, "breaks 1500000")
        before = time.monotonic_ns()
        tell(target, "everywhere 1")
        after = time.monotonic_ns()
        time.sleep(2.5)  # Longer than a ring may hold the others back.
        os.kill(writer, signal.SIGCONT)
    found = report(trace, "syscalls")
    assert found["lost"] > 0 and 1500000 <= found["calls"] + found["lost"] <= 1500200
    births = [event["time_ns"] for event in dump(trace, "--kind", "fork")]
    assert len(births) == 4 and all(before <= born <= after for born in births)


def test_waiting_for_the_writer_does_not_lengthen_the_trace(trace):
    """What came after the stop would be added to the last state of every thread."""
    with known_calls() as target, recording(trace, "-p", target.pid, "-e", "syscalls") as client:
        writer = helper_of(client, "tracer-write")
        collector = helper_of(client, "tracer-collect")
        os.kill(writer, signal.SIGSTOP)
        tell(target, "loop 1500000")
        target.kill()
        wait_until(lambda: not holds_hooks(collector), "the hooks' removal")
        detached = time.monotonic_ns()
        time.sleep(1.1)  # The clocks are read once a second.
        os.kill(writer, signal.SIGCONT)
    assert max(e["time_ns"] for e in dump(trace, "--kind", "lost,clock,exit")) <= detached


@unsanitized("it keeps freed memory")
def test_the_report_needs_no_memory_for_processes_and_files_that_are_gone(trace):
    def peak_kib(processes):
        script = Script(events="syscalls").thread("make").add("command", 0, argv="x" * 8000)
        for pid in range(100, 100 + processes):
            script.add("fork", pid, pid, pid, parent_pid=10, comm="cc")
            script.add("syscall", pid, pid, pid, nr=0, file=f"/{pid}".ljust(200, "x"))
            script.add("exit", pid, pid, pid)
        script.write(trace)
        done = run("time", "-f", "%M", TRACECTL, "report", "syscalls", "--json", "-i", trace)
        assert json.loads(done.stdout)["calls"] == processes
        return int(done.stderr.split()[-1])

    need("time")
    assert peak_kib(10000) - peak_kib(100) < 20000


def test_redis_under_its_benchmark(trace, tmp_path):
    """With one client, each request is one read and one write."""
    with redis(tmp_path) as server, recording(trace, "-p", server.pid):
        run("redis-benchmark", "-s", server.socket, "-c", 1, "-n", 5000, "-t", "set", "-q")
    found = counts(trace)
    assert 5000 <= found["write"] <= 5010 and found["read"] >= 5000
    assert "epoll_wait" in tracectl("report", "syscalls", "-i", trace).stdout
    assert json.loads(tracectl("report", "-i", trace, "--json").stdout)["complete"]


def test_max_size_is_kept(trace):
    with known_calls() as target:
        argv = ["-p", target.pid, "-e", "syscalls", "--max-size", "100k", "-o", trace]
        target.stdin.write("loop 100000\nnap 10\n" * 1000)
        target.stdin.flush()
        tracectl("record", *argv)
    assert 50 * 1024 < trace.stat().st_size <= 100 * 1024
    assert report(trace, "syscalls")["complete"]


def test_a_loss_just_before_max_size_is_counted(trace):
    """One CPU's ring overflows, the trace ends among the other's events, and the count is later."""
    cpus, calls = sorted(os.sched_getaffinity(0))[:2], 200000
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")

    def overflow_each_ring(*limit):
        options = ["-e", "syscalls", "--buffer", "4M", *limit]
        with known_calls() as target, recording(trace, "-t", target.pid, *options) as client:
            collector = helper_of(client, "tracer-collect")
            os.kill(collector, signal.SIGSTOP)
            for cpu, command in zip(cpus, ("breaks", "noise")):
                os.sched_setaffinity(target.pid, {cpu})
                tell(target, f"{command} {calls}")
            os.kill(collector, signal.SIGCONT)

    overflow_each_ring()
    # The second CPU's events do not compress, so they are most of the file.
    overflow_each_ring("--max-size", trace.stat().st_size * 2 // 3)
    assert not dump(trace, "--kind", "lost") and counts(trace, "--cpu", cpus[1])["access"]
    found = report(trace, "syscalls")
    assert calls <= found["calls"] + found["lost"] <= 2 * calls + 10
    assert "--max-size" in found["warnings"][0]
