"""A default recording under load far past the usual: its totals, and its cost."""

import os
import signal
import time

from figures import Figure
from overhead import cpu_ns, memory_mb
from support.harness import recording, report, rows_by, running, tell
from support.load_checks import PROGRAMS
from support.service import descendants, helper_of

CPUS = len(os.sched_getaffinity(0))
# Each with its count, the syscall that it makes a known number of times, and that number.
CASES = {
    "every CPU makes syscalls": ("flood", 4_000_000, "getppid", 4_000_000 * CPUS),
    "10,000 threads start": ("births", 10_000, "exit", 10_000),
    "5,000 processes start": ("processes", 5_000, "execve", 5_000),
}


def work(crowd):
    """Wall and CPU seconds, those of its children included."""
    start = time.monotonic()
    assert tell(crowd) == "done"
    ticks = open(f"/proc/{crowd.pid}/stat").read().split()[13:17]
    return time.monotonic() - start, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def case(trace, name, what, count, syscall, calls, stalled=False):
    with running(PROGRAMS / "crowd", what, count) as crowd:
        crowd.stdout.readline()
        bare = work(crowd)[1]
    with running(PROGRAMS / "crowd", what, count) as crowd:
        crowd.stdout.readline()
        with recording(trace, "-p", crowd.pid) as client:
            recorders, writer = descendants(client.pid), helper_of(client, "tracer-write")
            before = cpu_ns(recorders)
            os.kill(writer, signal.SIGSTOP if stalled else 0)
            seconds, traced = work(crowd)
            os.kill(writer, signal.SIGCONT)
            time.sleep(0.5)
            own, memory = (cpu_ns(recorders) - before) / 1e9, memory_mb(recorders)
    name = f"{name}, {count / seconds:,.0f} a second"
    yield Figure(f"{name}: the target's CPU time; unrecorded", "s", traced, bare)
    yield Figure(f"{name}: Tracer's CPU time; the target's", "s", own, traced)
    yield Figure(f"{name}: Tracer's memory", "MB", memory)
    found = rows_by("name", trace, "syscalls")[syscall]["calls"]
    yield Figure(f"{name}: {syscall} calls miscounted", "", abs(calls - found), at_most=0)
    yield Figure(f"{name}: other events lost", "", report(trace, "info")["lost"])


def measure(directory):
    trace = directory / "overload.trc"
    for name, load in CASES.items():
        yield from case(trace, name, *load)
    name, load = next(iter(CASES.items()))
    yield from case(trace, f"{name} and the writer is stopped", *load, stalled=True)
