"""What recording context switches and wake-ups costs the target."""

from figures import Figure, alternate, perf
from support.harness import record, report, run, workload

EVENTS = "sched:sched_switch,sched:sched_waking"


def measure(directory):
    trace, loop = directory / "sched.trc", [workload("hot_loop"), "switch", 150_000]
    peer = perf("record", "-z", "-e", EVENTS, "-o", directory / "sched.data", "--", *loop)
    ns = alternate(
        7,
        native=lambda: float(run(*loop).stdout),
        ours=lambda: float(record(trace, "-e", "sched", "--", *loop).stdout),
        perf=lambda: float(run(*peer).stdout),
    )
    added = [ns[name] - ns["native"] for name in ("ours", "perf")]
    yield Figure("time added to two switches and two wake-ups", "ns", *added, at_most=0.5)
    yield Figure("events lost", "", report(trace, "sched")["lost"], at_most=0)
