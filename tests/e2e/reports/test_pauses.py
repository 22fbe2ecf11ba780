"""Pauses that are found from samples."""

from support.harness import report
from support.scripted import BLOCKED, MS, Script

COLLECTING = ["main", "tidy", "[garbage collection]"]
READ = 1  # One more than the call's number.


def test_a_wait_for_a_page_does_not_end_a_collection_but_one_in_a_call_does(trace):
    script = Script(events="cpu,sched").thread("app")
    for start, syscall in (10 * MS, 0), (30 * MS, READ), (50 * MS, READ):
        script.samples(COLLECTING, 10, start=start)
        script.add("switch_out", start + 10 * MS, state=BLOCKED, syscall=syscall)
        script.add("wakeup", start + 11 * MS).add("switch_in", start + 12 * MS)
    rows = report(script.write(trace), "pauses")["rows"]
    assert sorted(row["duration_ns"] for row in rows) == [10 * MS, 20 * MS]
