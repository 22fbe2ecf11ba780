"""From a recording to a picture, beside perf; and exports and the page on a very long trace."""

from figures import Figure, alternate, cost
from harness import TRACECTL, record, report, run, workload

HZ = 5000
QUERY = (
    "with recursive c(x) as (select 1 union all select x + 1 from c limit 2000000)"
    " select count(distinct hex(x * x % 1009)), max(printf('%d', x)) from c"
)
EVENTS = 50_000_000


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
    record(trace, "--", workload("report_phases"), 100, 20, EVENTS)
    made = cost(TRACECTL, "report", "-i", trace, "--html", page)
    yield Figure("page of 50M events, size", "MB", page.stat().st_size / 1e6, at_most=10)
    yield Figure("page of 50M events, time to make", "s", made.seconds)
    for form in ("flamegraph", "pprof"):
        peak = cost(TRACECTL, "export", "--format", form, "-i", trace).peak_mb
        yield Figure(f"{form} of 50M events, peak memory", "MB", peak, at_most=200)
    # These write gigabytes for the whole, which takes minutes.
    for form in ("perfetto", "rows"):
        peak = cost(TRACECTL, "export", "--format", form, "-i", trace, "--to", "3s").peak_mb
        yield Figure(f"{form} of its first 3 s, peak memory", "MB", peak, at_most=200)


def measure(directory):
    yield from flame_graph(directory)
    yield from long_trace(directory)
