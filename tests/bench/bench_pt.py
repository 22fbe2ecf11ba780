"""Import plus `report insn`, beside perf's decoder, on the PT of a sqlite3 query."""

import os

from figures import Figure, alternate, cost
from support.harness import TRACECTL, report, run
from support.perf_data import Encoded, Stepped

STEPS = 200_000
INSTRUCTIONS = 250_000_000
QUERY = """with recursive n(i) as (select 1 union all select i + 1 from n)
select count(distinct hex(i * i % 1009)), sum(length(printf('%d', i))) from n"""


def measure(directory):
    # Stepping all of it would take hours, so one stretch of the query is encoded many times over.
    stepped = Stepped(directory, "sqlite3", ":memory:", QUERY, limit=STEPS, skip_ms=200)
    encoded = Encoded(stepped, directory, psb=16384, turn=10**6, repeat=INSTRUCTIONS // STEPS)
    perf_data, trace = encoded.write(directory / "perf.data"), directory / "trace.trc"
    perf = ["perf", "script", "-i", perf_data, "--itrace=i1000000ie", "-F", "ip"]
    env = {**os.environ, "HOME": str(directory)}

    def ours():
        importing = cost(TRACECTL, "import", perf_data, "-o", trace)
        return importing.seconds + cost(TRACECTL, "report", "insn", "-i", trace).seconds

    seconds = alternate(3, ours=ours, perf=lambda: cost(*perf, env=env).seconds)
    assert report(trace, "insn")["instructions"] == encoded.count == INSTRUCTIONS
    assert abs(len(run(*perf, env=env).stdout.splitlines()) - INSTRUCTIONS // 10**6) <= 2
    ours_rate, perf_rate = (INSTRUCTIONS / 1e6 / seconds[who] for who in ("ours", "perf"))
    yield Figure("import and report insn", "M instructions/s", ours_rate, perf_rate, at_least=2)
    insn = cost(TRACECTL, "report", "insn", "-i", trace)
    yield Figure("report insn, memory", "MB", insn.peak_mb, cost(*perf, env=env).peak_mb)
    calls = cost(TRACECTL, "report", "calls", "-i", trace)
    for view, spent in ("insn", insn), ("calls", calls):
        rate = INSTRUCTIONS / 1e6 / spent.cpu_seconds
        yield Figure(f"report {view}, a core", "M instructions/s", rate, at_least=300)
    yield Figure("report calls, memory", "MB", calls.peak_mb)
