"""report waits and report stalls, on workloads whose waits are known and on redis."""

import os
import signal
from pathlib import Path

import pytest
from support.harness import (
    dump,
    needs_root,
    record,
    recording,
    redis,
    report,
    rows_by,
    run,
    running,
    tell,
    tracectl,
    wait_until,
    workload,
)

pytestmark = needs_root
MS = 1_000_000


def roles(lines):
    return {role: int(number) for role, number in map(str.split, lines)}


def record_case(trace, case, *options):
    return roles(record(trace, *options, "--", workload("blocking"), case).stdout.splitlines())


def until_ready(process):
    return roles(iter(process.stdout.readline, "ready\n"))


def waits_of(trace, tid, *options):
    return [row for row in report(trace, "waits", *options)["rows"] if row["tid"] == tid]


@pytest.mark.parametrize("options", [[], ["-e", "sched"], ["--syscalls", "openat"]])
def test_the_cause_is_where_the_chain_of_wakeups_began(trace, options):
    tids = record_case(trace, "chain", *options)
    middle, last = waits_of(trace, tids["middle"])[0], waits_of(trace, tids["last"])[0]
    assert (middle["waker_tid"], middle["cause_tid"]) == (tids["main"], tids["main"])
    assert (last["waker_tid"], last["cause_tid"]) == (tids["middle"], tids["main"])
    assert (middle["futex"], last["futex"]) == ("first_lock", "second_lock")
    assert last["syscall"] == "futex" and last["count"] == 1
    assert 300 * MS <= last["total_ns"] <= tids["last_ns"]
    assert "futex" in last["stack"][0] and "waits_last" in last["stack"]
    assert "passes_on" in last["waker_stack"] and "holds_lock" in last["cause_stack"]
    assert not any("bpf" in name for name in last["waker_stack"])


def test_a_wait_counts_for_its_overlap_with_the_window(trace):
    tids = record_case(trace, "chain")
    start = dump(trace, "--limit", 1)[0]["time_ns"]
    woken = [e for e in dump(trace, "--kind", "wakeup", "--tid", tids["last"]) if e["stack"]]
    end = next(
        e["time_ns"] for e in woken if "passes_on" in e["stack"] and e["time_ns"] > start + 300 * MS
    )
    until = (end - start) // MS - 20
    (row,) = waits_of(trace, tids["last"], "--from", f"{until - 50}ms", "--to", f"{until}ms")
    assert row["total_ns"] == 50 * MS
    assert "waits_last" in row["stack"] and row["cause_tid"] == tids["main"]


def test_sampled_waits_keep_their_total_and_their_shares(trace):
    tid = record_case(trace, "naps")["main"]
    rows = waits_of(trace, tid)
    assert sum(row["total_ns"] for row in rows) == rows_by("tid", trace, "sched")[tid]["blocked_ns"]
    often, seldom = (
        sum(row["total_ns"] for row in rows if name in row["stack"])
        for name in ("naps_often", "naps_seldom")
    )
    assert often / (often + seldom) == pytest.approx(0.75, abs=0.07)
    naps = sum(row["count"] for row in rows if row["syscall"] == "clock_nanosleep")
    assert 9000 <= naps <= 10000  # A nap that is preempted on its way in may not block.
    stacks = tracectl("dump", "-i", trace, "--json", "--kind", "wait").stdout.count("\n")
    assert stacks < 5000


def test_a_low_sampling_rate_takes_fewer_stacks_of_waits_and_keeps_their_total(trace):
    on_one_cpu = "taskset", "-c", min(os.sched_getaffinity(0)), workload("blocking"), "naps"
    tid = roles(record(trace, "-F", 99, "--", *on_one_cpu).stdout.splitlines())["main"]
    rows = waits_of(trace, tid)
    blocked_ns = rows_by("tid", trace, "sched")[tid]["blocked_ns"]
    assert sum(row["total_ns"] for row in rows) == blocked_ns
    often = sum(row["total_ns"] for row in rows if "naps_often" in row["stack"])
    assert often / blocked_ns == pytest.approx(0.75, abs=0.15)
    # The default takes 1,000. Here four bursts double the threshold until it is above 10 ms.
    times = [event["time_ns"] for event in dump(trace, "--kind", "wait")]
    assert len(times) <= 4 * 128 + (times[-1] - times[0]) / (10 * MS)


def test_a_timer_is_not_blamed_on_the_thread_that_it_interrupts(trace):
    tid = record_case(trace, "timers", "-e", "sched")["main"]
    naps = [row for row in waits_of(trace, tid) if row["syscall"] == "clock_nanosleep"]
    assert {(row["waker_tid"], row["waker_stack"]) for row in naps} == {(None, None)}
    assert {row["waker"] for row in naps} - {"[unknown]"} == {"[timer]"}
    skipped = [e for e in dump(trace, "--kind", "wakeup", "--tid", tid) if e["waker"] == 3]
    assert sum(row["count"] for row in naps if row["waker"] == "[unknown]") <= len(skipped)


def test_a_wait_keeps_its_syscall_and_stack_if_the_thread_is_preempted_after_it(trace):
    tid = record_case(trace, "preempted")["main"]
    rows = [row for row in waits_of(trace, tid) if "reads_parcel" in row["stack"]]
    assert {row["syscall"] for row in rows if "do_splice" in row["stack"]} == {"splice"}
    stalls = report(trace, "stalls", "--tid", tid)["rows"]
    asleep = [row for row in stalls if row["state"] == "blocked" and row["blocked_ns"] > 25 * MS]
    assert asleep and all("reads_parcel" in row["stack"] for row in asleep)


def test_a_loopback_packet_is_blamed_on_its_sender(trace):
    tids = record_case(trace, "loopback")
    row = next(row for row in waits_of(trace, tids["main"]) if row["syscall"] == "read")
    assert row["waker_tid"] == tids["sender"] and "sends_late" in row["waker_stack"]
    assert row["file"].startswith("TCP:[127.0.0.1:")


def assert_explains_deadlock(trace, tids, *options):
    answer = report(trace, "waits", *options)
    rows = {row["tid"]: row for row in answer["rows"]}
    for role, lock, owner in [
        ("forwards", "second", "backwards"),
        ("backwards", "first", "forwards"),
    ]:
        row = rows[tids[role]]
        assert f"locks_{role}" in row["stack"] and row["syscall"] == "futex" and row["unfinished"]
        assert (row["futex"], row["owner_tid"]) == (f"{lock}_lock", tids[owner])
    assert sum(note.startswith("Deadlock") for note in answer["notes"]) == 1


def test_a_process_that_was_deadlocked_before_the_attach_explains_itself(trace):
    with running(workload("blocking"), "deadlock") as target:
        tids = until_ready(target)
        record(trace, "-p", target.pid, "-d", "200ms")
    assert_explains_deadlock(trace, tids)
    assert "Deadlock" in tracectl("report", "-i", trace).stdout


def test_a_ring_that_has_dropped_the_start_of_a_wait_still_has_its_stack(trace):
    with running(workload("blocking"), "deadlock") as target:
        tids = until_ready(target)
        with recording(trace, "-p", target.pid, "--ring", "1M"):
            for _ in range(6):
                tell(target)
    assert_explains_deadlock(trace, tids)
    assert_explains_deadlock(trace, tids, "--from", "-50ms")


def test_each_of_many_sleepers_gets_its_stack(trace):
    with running(workload("blocking"), "crowd") as target:
        until_ready(target)
        answer = record(trace, "-p", target.pid, "-d", "100ms")
    rows = report(trace, "waits")["rows"]
    assert sum("sleeps_for_good" in row["stack"] for row in rows) == 2000, answer.stderr


def test_a_wait_outside_any_syscall_has_its_stack(trace):
    with recording(trace, "--", workload("blocking"), "stop", status=None) as client:
        pid = int(client.stdout.readline().split()[1])
        wait_until(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text(), "the stop")
        os.kill(pid, signal.SIGCONT)
        client.wait()
    (row,) = [row for row in waits_of(trace, pid) if "stops_itself" in row["stack"]]
    assert row["syscall"] is None and row["waker_tid"] == os.getpid()


def test_a_workers_stall_is_its_job_and_not_its_wait_for_one(trace):
    facts = record_case(trace, "pool")
    top = next(row for row in report(trace, "stalls")["rows"] if row["tid"] == facts["worker"])
    assert "slow_job" in top["stack"] and top["duration_ns"] >= facts["slow_job_ns"]
    # A sleeper that is preempted after it has set its timer spends part of the sleep runnable.
    assert 100 * MS <= top["blocked_ns"] and top["blocked_ns"] + top["runnable_ns"] >= 180 * MS


def test_slow_redis_commands_top_the_stalls_by_name(trace, tmp_path):
    with redis(tmp_path, "--enable-debug-command", "yes") as server:
        ask = ["redis-cli", "-s", server.socket]
        run(*ask, "debug", "populate", 600_000)
        with recording(trace, "-p", server.pid, "--data"):
            run("redis-benchmark", "-s", server.socket, "-t", "get", "-n", 2000, "-q")
            run(*ask, "keys", "*nothing*")
            run(*ask, "debug", "sleep", 0.3)
    rows = report(trace, "stalls")["rows"]
    (sleep,) = [row for row in rows[:2] if "debugCommand" in row["stack"]]
    (keys,) = [row for row in rows[:2] if "keysCommand" in row["stack"]]
    assert (sleep["state"], sleep["syscall"]) == ("blocked", "clock_nanosleep")
    assert sleep["duration_ns"] >= 300 * MS and keys["running_ns"] > keys["blocked_ns"]

    assert "sleep" in sleep["read"] and "*nothing*" in keys["read"] and "redis.sock" in keys["read"]
    for row in rows:
        assert row["running_ns"] + row["runnable_ns"] + row["blocked_ns"] == row["duration_ns"]
    assert "debugCommand" in tracectl("report", "-i", trace).stdout
