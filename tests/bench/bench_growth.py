"""What ten times the events cost each report and export; and what a second CPU saves.

Set BENCH_VERBOSE for every ratio, and not only the worst and the misses.
"""

import os

from figures import Figure, alternate, cost
from support.harness import TRACECTL, record, report, workload
from support.readings import on, readings

PROBES = ["--call", "traced_*", "--buffer", "64M"]
# The workload's mode, the smaller of its counts, and how it is recorded.
TRACES = {
    "32 threads": ("serve", 10_000, "-e", "+heap,memory", "--heap-interval", 1, *PROBES)
    + ("--watch", "generation"),
    "forks": ("fork", 1000, "-e", "+heap,memory", "--heap-interval", 4096, *PROBES),
    "instructions": ("compute", 100, "-e", "insn"),
}
# These write something for each event, thread or process, and so do not aggregate.
STREAMS = ("dump", "--format perf", "--format rows", "--format speedscope", "--format otlp")
# Without a limit these would print rows for every process.
LIMITED = (["report", "sched"], ["report", "maps"])
# A run is repeated until it has had this much CPU time, and the quickest counts.
ENOUGH_SECONDS = 0.1


def best_cost(reading, trace):
    argv = [TRACECTL, *on(reading, trace), *(["--limit", 20] if reading in LIMITED else [])]
    costs = [cost(*argv)]
    while sum(each.cpu_seconds for each in costs) < ENOUGH_SECONDS and len(costs) < 3:
        costs.append(cost(*argv))
    return min(costs, key=lambda each: each.cpu_seconds)


def size_of(trace, mode):
    if mode == "compute":
        return report(trace, "insn")["instructions"]
    counts = (row for row in report(trace, "info")["rows"] if row["name"].endswith(" events"))
    return sum(int(row["value"].replace(",", "")) for row in counts)


def suits(reading, mode):
    """Each view is measured on the traces that have something for it."""
    of_instructions = reading[1:2] in (["insn"], ["memory"], ["calls"], ["histogram"], ["--html"])
    if mode == "compute":
        return of_instructions or reading == ["report"] or reading == ["dump"]
    return reading[1:2] != ["insn"]


def worst_and_misses(figures):
    figures.sort(key=lambda figure: -figure.ours / figure.peer)
    for i, figure in enumerate(figures):
        if not i or figure.ours / figure.peer > figure.at_most or "BENCH_VERBOSE" in os.environ:
            figure.what += "" if i else f" (the worst of {len(figures)})"
            yield figure


def growth(directory, name, mode, count, *options):
    small, large = directory / f"{mode}-small.trc", directory / f"{mode}-large.trc"
    for trace, times in ((small, 1), (large, 10)):
        if not trace.exists():
            record(trace, *options, "--", workload("growth_mix"), mode, count * times)
    sizes = [size_of(trace, mode) for trace in (large, small)]
    yield Figure(f"{name}: events in the two traces", "M", sizes[0] / 1e6, sizes[1] / 1e6)

    times, peaks = [], []
    for reading in readings("table_sum", "/dev/null"):
        if not suits(reading, mode):
            continue
        words = " ".join(reading).removesuffix(" /dev/null")
        before, after = best_cost(reading, small), best_cost(reading, large)
        # A recording is never exactly ten times another.
        seconds = after.cpu_seconds * 10 * sizes[1] / sizes[0]
        times.append(Figure(f"{name}: CPU time of {words}", "s", seconds, before.cpu_seconds, 12))
        if not any(stream in words for stream in STREAMS):
            what = f"{name}: memory of {words}"
            peaks.append(Figure(what, "MB", after.peak_mb, before.peak_mb, 1.5))
    yield from worst_and_misses(times)
    yield from worst_and_misses(peaks)


def parallel(trace):
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    for view in ("flat", "syscalls"):
        argv = [TRACECTL, "report", view, "-i", trace]
        times = alternate(
            5, all=lambda: cost(*argv).seconds, one=lambda: cost(*one_cpu, *argv).seconds
        )
        yield Figure(f"report {view} on every CPU; on one", "s", *times.values(), at_most=1)


def measure(directory):
    for name, how in TRACES.items():
        yield from growth(directory, name, *how)
    yield from parallel(directory / "serve-large.trc")
