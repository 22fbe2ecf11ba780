"""With a ring that nobody drains, syscalls and switches are added up, and the totals stay right."""

import contextlib
import os
import signal
from pathlib import Path

from support.harness import (
    dump,
    needs_root,
    recording,
    report,
    rows_by,
    running,
    tell,
    tracectl,
    wait_until,
    workload,
)
from support.service import helper_of

pytestmark = needs_root
TURNS = 20_000
SIZE = 3  # Of each write.


def blocks_in_read(pid):
    return Path(f"/proc/{pid}/syscall").read_text().split()[1:2] == ["0x0"]


@contextlib.contextmanager
def overloaded(trace):
    """Gives a function that has the workload take its turns while the collector is stopped."""
    with running(workload("chatter")) as target:
        assert target.stdout.readline() == "ready\n"
        options = ["-e", "syscalls,sched", "--buffer", "256K"]
        with recording(trace, "-p", target.pid, *options) as client:
            collector = helper_of(client, "tracer-collect")

            def take_turns(command):
                os.kill(collector, signal.SIGSTOP)
                answer = tell(target, f"{command} {TURNS}")
                wait_until(lambda: blocks_in_read(target.pid), "the workload to fall asleep")
                os.kill(collector, signal.SIGCONT)
                return int(answer)

            yield target, take_turns
        assert "only added up" in client.messages


def test_totals_of_syscalls(trace):
    with overloaded(trace) as (_, take_turns):
        take_turns("chat")
    rows = rows_by("name", trace, "syscalls")
    assert len(dump(trace, "--kind", "syscall")) < TURNS
    assert (rows["writev"]["calls"], rows["writev"]["errors"]) == (2 * TURNS, 0)
    assert (rows["fchdir"]["calls"], rows["fchdir"]["errors"]) == (TURNS, TURNS)
    assert 0 < rows["fchdir"]["p50_ns"] <= rows["fchdir"]["p99_ns"] <= rows["fchdir"]["max_ns"]
    files = rows_by("file", trace, "syscalls", "--by", "file")
    sockets = [row for name, row in files.items() if name.startswith(("UNIX", "[thinned]"))]
    # The answer to the command may be among the thinned writes.
    assert 0 <= sum(row["written_bytes"] for row in sockets) - 2 * TURNS * SIZE < 16
    counters = rows_by("name", trace, "stat")
    assert counters["syscalls"]["value"] == sum(row["calls"] for row in rows.values())
    assert "were thinned" in tracectl("report", "-i", trace).stderr


def test_calls_count_under_the_name_that_their_thread_had(trace):
    with overloaded(trace) as (_, take_turns):
        take_turns("name")
    for comm, own, other in ("first", "getppid", "getuid"), ("second", "getuid", "getppid"):
        rows = rows_by("name", trace, "syscalls", "--comm", comm)
        assert rows[own]["calls"] == TURNS and other not in rows


def test_totals_of_switches(trace):
    """The partner lives inside the trace, and tells the kernel's count just before it exits."""
    with overloaded(trace) as (target, take_turns):
        switches = take_turns("chat")
    (born,), (ended,) = (dump(trace, "--kind", kind) for kind in ("fork", "exit"))
    rows = rows_by("tid", trace, "sched")
    partner = rows[born["tid"]]
    assert len(dump(trace, "--kind", "switch_out")) < switches / 2
    usage = dump(trace, "--kind", "usage", "--tid", born["tid"])[-1]
    last = usage["voluntary_switches"] + usage["involuntary_switches"]
    assert switches - report(trace, "info")["lost"] <= partner["switches"] <= last
    spent = partner["running_ns"] + partner["runnable_ns"] + partner["blocked_ns"]
    assert abs(spent - (ended["time_ns"] - born["time_ns"])) < 100_000
    # The main thread fell asleep while it was thinned, and is still found there.
    (*_, wait) = dump(trace, "--kind", "wait", "--tid", target.pid)
    assert "main" in wait["stack"]
    assert any("main" in row["stack"] for row in report(trace, "waits")["rows"])


def test_thinned_polls_make_no_stall(trace):
    """The event loop does wait for work, but only in calls that have no events."""
    with overloaded(trace) as (_, take_turns):
        take_turns("poll")
    polls = [e["time_ns"] for e in dump(trace, "--kind", "syscall") if e["name"] == "ppoll"]
    sums = dump(trace, "--kind", "thinned_syscalls")
    assert polls and sums
    for row in report(trace, "stalls")["rows"]:
        assert row["start_ns"] < polls[-1]
