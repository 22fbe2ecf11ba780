"""Exact traces of an sqlite3 query, beside its native run; and single-stepping, beside gdb."""

import json
import re
import time

from figures import Figure, alternate, cost
from support.harness import TRACECTL, record, report, run, running, tell, workload

# About two billion instructions: inserts, an index, a sort and a scan.
QUERY = """
CREATE TABLE t(id INTEGER PRIMARY KEY, k INTEGER, name TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 150000)
INSERT INTO t SELECT i, i * 7919 % 10007, printf('name-%d', i * 31 % 65521) FROM n;
CREATE INDEX by_name ON t(name);
SELECT k % 100, count(*), max(name) FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 3;
"""
SQLITE = ["sqlite3", ":memory:", QUERY]
STEPS = 200000


def whole_programs(directory):
    full, sampled = directory / "full.trc", directory / "sampled.trc"

    def traced(trace, *args):
        return cost(TRACECTL, "record", "-o", trace, "-e", "insn", *args, "--", *SQLITE).seconds

    seconds = alternate(
        3,
        native=lambda: cost(*SQLITE).seconds,
        sampled=lambda: traced(sampled, "--every", 500),
        idle=lambda: cost("valgrind", "--tool=none", *SQLITE).seconds,
    )
    native = seconds["native"]
    yield Figure("a full trace, beside the native run", "s", traced(full), native, at_most=15)
    yield Figure("--every 500, beside the native run", "s", seconds["sampled"], native, at_most=5)
    yield Figure(
        "--every 500, beside valgrind --tool=none", "s", seconds["sampled"], seconds["idle"]
    )

    start = time.monotonic()
    totals = json.loads(run(workload("insn_count"), full).stdout)
    reading = time.monotonic() - start
    count = totals["instructions"]
    assert count >= 500e6 and not totals["skipped"] and not report(full, "info")["lost"]
    yield Figure("size with values", "B/insn", full.stat().st_size / count, at_most=1.5)
    yield Figure("reading with accesses", "M insn/s", count / reading / 1e6, at_least=50)


def stepped_by_tracer(trace, pid):
    start = time.monotonic()
    record(trace, "-e", "insn", "--max-insns", STEPS, "-p", pid)
    seconds = time.monotonic() - start
    return report(trace, "insn")["instructions"] / seconds


def stepped_by_gdb(pid):
    """Counts only the recording, where Tracer's figure has its start-up too."""
    commands = [
        "tbreak finished_round",
        "continue",
        "record full",
        "tbreak finished_round",
        "python import time; start = time.monotonic()",
        "continue",
        "python print('seconds', time.monotonic() - start)",
        "info record",
    ]
    options = [word for command in commands for word in ("-ex", command)]
    output = run("gdb", "-q", "-nx", "-batch", "-p", pid, *options).stdout
    steps = int(re.search(r"Log contains (\d+) instructions", output)[1])
    return steps / float(re.search(r"seconds (\S+)", output)[1])


def measure(directory):
    yield from whole_programs(directory)
    with running(workload("insn_subject")) as subject:
        tell(subject, "loop")
        ours = stepped_by_tracer(directory / "stepped.trc", subject.pid)
        peer = stepped_by_gdb(subject.pid)
    yield Figure("stepping, beside gdb's record full", "insn/s", ours, peer, at_least=4)
