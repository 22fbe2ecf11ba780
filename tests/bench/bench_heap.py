"""What following the heap adds to a malloc and a free, beside heaptrack; and memory sampling."""

import re
import time

from figures import Figure, alternate
from support.harness import record, recording, report, run, running, tell, workload

CHURN = workload("heap_churn")
COUNT = 2_000_000
ROUNDS = 5
EXACT = ("--heap-interval", "1")


def pair_ns(output):
    return float(re.search(r"([\d.]+) ns", output)[1])


def launched(trace, *options):
    return pair_ns(record(trace, "-e", "heap", *options, "--", CHURN, COUNT).stdout)


def attached(trace, *options):
    with running(CHURN, COUNT, "wait") as target:
        target.stdout.readline()
        with recording(trace, "-e", "heap", "--heap-method", "agent", *options, "-p", target.pid):
            return pair_ns(tell(target))


def seconds(function, *args):
    start = time.monotonic()
    function(*args)
    return time.monotonic() - start


def measure(directory):
    exact, other = directory / "exact.trc", directory / "other.trc"
    heaptrack = ["heaptrack", "-o", directory / "heaptrack", CHURN, COUNT]
    ns = alternate(
        ROUNDS,
        alone=lambda: pair_ns(run(CHURN, COUNT).stdout),
        heaptrack=lambda: pair_ns(run(*heaptrack).stdout),
        exact=lambda: launched(exact, *EXACT),
        sampled=lambda: launched(other),
        attached_sampled=lambda: attached(other),
        attached_exact=lambda: attached(other, *EXACT),
    )
    added = {way: cost - ns["alone"] for way, cost in ns.items()}
    peer = added["heaptrack"]
    what = "added to a malloc and free"
    yield Figure(f"{what}: launched, exact", "ns", added["exact"], peer, at_most=0.5)
    yield Figure("lost: launched, exact", "events", report(exact, "heap")["lost"], at_most=0)
    yield Figure(f"{what}: launched, sampled", "ns", added["sampled"], peer, at_most=0.05)
    yield Figure(f"{what}: attached, sampled", "ns", added["attached_sampled"], peer, at_most=0.05)
    yield Figure(f"{what}: attached, exact", "ns", added["attached_exact"], peer, at_most=0.5)
    beside = "attached, exact, beside launched"
    yield Figure(f"{what}: {beside}", "ns", added["attached_exact"], added["exact"], at_most=1.25)
    yield Figure("lost: attached, exact", "events", report(other, "heap")["lost"], at_most=0)
    yield Figure("disk for a malloc and free", "B", exact.stat().st_size / COUNT)
    yield Figure(
        "report heap, a malloc and free", "ns", seconds(report, exact, "heap") * 1e9 / COUNT
    )

    command = [CHURN, 5 * COUNT]
    ns = alternate(
        3 * ROUNDS,
        alone=lambda: pair_ns(run(*command).stdout),
        sampled=lambda: pair_ns(record(other, "-e", "memory", "--", *command).stdout),
    )
    yield Figure("a loop under -e memory", "ns", ns["sampled"], ns["alone"], at_most=1.03)
