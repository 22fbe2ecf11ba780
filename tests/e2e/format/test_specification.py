"""tracer-trace(5) is enough to write a reader from, and lists every kind."""

import re

from support import spec_reader
from support.harness import ROOT, dump, need, needs_root, record, workload


def test_the_manual_lists_the_table_of_kinds():
    table = "".join(path.read_text() for path in (ROOT / "wire/events").glob("*.h"))
    table = re.sub(r"/\*.*?\*/", "", table, flags=re.S)
    rows = re.findall(r"X\((\d+), (\w+),((?:[\s\\]*F\(\w+, \w+\))+)", table)
    assert len(rows) > 20
    assert spec_reader.documented_kinds() == {
        int(id_): (name, [(t.lower(), f) for t, f in re.findall(r"F\((\w+), (\w+)\)", fields)])
        for id_, name, fields in rows
    }


@needs_root
def test_a_reader_written_from_the_manual_agrees(trace):
    need("zstd")
    record(trace, "--", workload("known_calls"), input="everywhere 50\nloop 40000\n")
    theirs = list(spec_reader.events(trace))
    calls = [event for event in theirs if event["kind"] == "syscall"]
    assert sum(call["nr"] == 110 for call in calls) == 40100
    assert sum(call["path"] == b"/no/such/folder" and call["ret"] == -2 for call in calls) == 50
    assert [(e["time"], e["tid"], e["duration_ns"]) for e in calls] == [
        (e["time_ns"], e["tid"], e["duration_ns"]) for e in dump(trace, "--kind", "syscall")
    ]
    stacks = [event["stack"] for event in theirs if event["kind"] == "sample"]
    assert stacks and stacks == [event["stack"] for event in dump(trace, "--kind", "sample")]
