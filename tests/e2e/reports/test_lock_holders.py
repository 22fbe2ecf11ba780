"""Who is named as a lock's holder, when threads still wait for it at the end."""

import pytest
from support.harness import report
from support.scripted import BLOCKED, MS, Script

FUTEX = 203  # One more than the call's number.
ONGOING, FOR_MONITOR = 1, 2
MONITOR = {
    "syscall": FUTEX,
    "one_in": 1,
    "stack": ["main", "book", "ObjectMonitor::enter"],
    "futex": 4096,
    "futex_symbol": ["Shop monitor"],
}


def threads():
    script = Script(events="cpu,sched").thread("app")
    return script.thread("waiter", tid=11).thread("second", tid=12).thread("worker", tid=13)


def lock_text(script, trace):
    (found,) = [
        f for f in report(script.write(trace), "summary")["findings"] if f["kind"] == "lock"
    ]
    return found["text"]


def wait_to_the_end(script, tid, start, **wait):
    script.add("switch_out", start, tid=tid, state=BLOCKED, syscall=FUTEX)
    if wait:
        script.add("wait", 1000 * MS, tid=tid, flags=ONGOING | FOR_MONITOR, **MONITOR, **wait)


@pytest.mark.parametrize("second", ["runs", "waits too", "has no stack", "was just woken"])
def test_a_waiter_that_got_the_lock_just_after_the_end_is_not_its_holder(trace, second):
    script = threads()
    wait_to_the_end(script, 11, 100 * MS, owner_tid=12)
    if second != "runs":
        wait_to_the_end(script, 12, 100 * MS, **({"owner_tid": 0} if second == "waits too" else {}))
    if second == "was just woken":
        script.add("wakeup", 999 * MS, tid=12, waker_pid=10, waker_tid=13, period_ns=1)
    assert ("second (tid 12) holds it" in lock_text(script, trace)) == (second == "runs")


def test_a_moments_holder_does_not_stand_for_the_whole_recording(trace):
    script = threads()
    for start, length, waker in (0, 300, 13), (310, 200, 12), (520, 250, 10):
        end = (start + length) * MS
        script.add("switch_out", start * MS, tid=11, state=BLOCKED, syscall=FUTEX)
        script.add("wakeup", end, tid=11, waker_pid=10, waker_tid=waker, period_ns=1)
        script.add("switch_in", end, tid=11).add("wait", end, tid=11, flags=FOR_MONITOR, **MONITOR)
    wait_to_the_end(script, 11, 990 * MS, owner_tid=12)
    assert "worker (tid 13) held it" in lock_text(script, trace)
