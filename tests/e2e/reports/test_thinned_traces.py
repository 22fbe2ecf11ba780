"""What reports and exports make of a trace that has only the sums of some events."""

import errno
import json

import pytest
from support.harness import report, rows_by, tracectl
from support.scripted import BLOCKED, MS, RUNNING, START, Script

READ, DUP, CLOCK_NANOSLEEP = 0, 32, 230


@pytest.fixture
def failing(trace):
    """2,500 calls of dup() that fail, then the sums of 3,000 more, and later of 500 reads."""
    script = Script(events="syscalls,sched").thread("app")
    for i in range(2500):
        script.add("syscall", MS + i * 100_000, nr=DUP, duration_ns=1000, ret=-errno.EBADF)
    sums = {"duration_ns": 3 * MS, "max_ns": 9000}
    script.add("thinned_syscalls", 300 * MS, nr=DUP, error=errno.EBADF, calls=3000, **sums)
    return script.add("thinned_syscalls", 900 * MS, nr=READ, calls=500, **sums).write(trace)


@pytest.mark.parametrize(
    "command, count, effect",
    [
        ("report syscalls", "3,500", "totals include them, but"),
        ("report syscalls --from 800ms", "500", "totals include them, placed to within 0.2 s"),
        ("report syscalls --from -200ms", "500", "totals include them, placed to within 0.2 s"),
        ("report syscalls -C 0", "3,500", "so these figures leave them out"),
        ("export -f rows", "3,500", "the export has no events for them"),
    ],
)
def test_the_warning_says_what_holds_for_this_command(failing, command, count, effect):
    warning = tracectl(*command.split(), "-i", failing).stderr
    assert f" {count} syscalls came too fast" in warning and effect in warning


def test_a_count_of_failures_is_a_lower_bound(failing):
    [finding] = [f for f in report(failing, "summary")["findings"] if f["kind"] == "retry_loop"]
    assert "dup failed with EBADF at least 2,500 times" in finding["text"]


def test_percentiles_need_a_call_that_was_kept(failing):
    rows = rows_by("name", failing, "syscalls")
    assert [rows["read"][key] for key in ("p50_ns", "p99_ns", "max_ns")] == [None, None, 9000]
    assert rows["dup"]["p50_ns"] == pytest.approx(1000, rel=0.01)


def test_the_rows_of_sums_have_their_call_and_count(failing):
    rows = map(json.loads, tracectl("export", "-f", "rows", "-i", failing).stdout.splitlines())
    sums = [(row["name"], row["value"]) for row in rows if row["kind"] == "thinned_syscalls"]
    assert sums == [("dup", 3000), ("read", 500)]


@pytest.mark.parametrize("gap", ["thinned", "lost"])
def test_a_wait_whose_stack_never_came_does_not_take_a_later_ones(trace, gap):
    script, later = Script(events="sched").thread("app"), CLOCK_NANOSLEEP

    def wait(start, end, syscall):
        script.add("switch_out", start * MS, state=BLOCKED, syscall=syscall + 1)
        script.add("wakeup", end * MS, waker=2, period_ns=MS).add("switch_in", end * MS)

    wait(10, 30, READ)
    if gap == "thinned":
        later, since = READ, START + 200 * MS
        script.add("thinned_switches", 31 * MS, state=0)
        script.add("thinned_switches", 200 * MS, state=RUNNING, state_since_ns=since, switches=9)
    wait(300, 400, later)
    script.add("wait", 401 * MS, syscall=later + 1, one_in=1, stack=["main", "later"])
    rows = report(script.write(trace), "waits")["rows"]
    assert {row["total_ns"]: row["stack"] or [] for row in rows} == {
        20 * MS: [],
        100 * MS: ["later", "main"],
    }
