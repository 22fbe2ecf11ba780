"""From a recording to a picture, beside perf; and exports and the page on a very long trace."""

import os

from figures import Figure, alternate, cost
from support.harness import TRACECTL, record, report, run, workload

HZ = 5000
QUERY = (
    "with recursive c(x) as (select 1 union all select x + 1 from c limit 2000000)"
    " select count(distinct hex(x * x % 1009)), max(printf('%d', x)) from c"
)
# Each million takes several seconds in all; the environment can ask for fewer.
MILLIONS = int(os.environ.get("BENCH_MILLION_EVENTS", 50))


def flame_graph(directory):
    trace, data, work = directory / "t.trc", directory / "perf.data", ["sqlite3", ":memory:", QUERY]
    record(trace, "-e", "cpu", "-F", HZ, "--", *work)
    run(
        "perf",
        "record",
        "-N",
        "-z",
        "-e",
        "cpu-clock",
        "-F",
        HZ,
        "--call-graph",
        "dwarf,65528",
        "-o",
        data,
        "--",
        *work,
    )
    svg = [TRACECTL, "export", "--format", "flamegraph", "-i", trace]
    ours = alternate(3, ours=lambda: cost(*svg).seconds)["ours"]
    samples = report(trace, "flat")["samples"]
    peer = cost("perf", "script", "-i", data).seconds
    yield Figure(
        f"SVG flame graph of {samples:,} samples; perf script", "s", ours, peer, at_most=0.05
    )


def long_trace(directory):
    trace, page = directory / "long.trc", directory / "page.html"
    record(trace, "--", workload("report_phases"), 100, 20, MILLIONS * 10**6)
    made = cost(TRACECTL, "report", "-i", trace, "--html", page)
    yield Figure(f"page of {MILLIONS}M events, size", "MB", page.stat().st_size / 1e6, at_most=20)
    yield Figure(f"page of {MILLIONS}M events, time to make", "s", made.seconds)
    for form in ("flamegraph", "pprof", "perfetto", "rows"):
        peak = cost(TRACECTL, "export", "--format", form, "-i", trace).peak_mb
        yield Figure(f"{form} of {MILLIONS}M events, peak memory", "MB", peak, at_most=200)


def measure(directory):
    yield from flame_graph(directory)
    yield from long_trace(directory)
