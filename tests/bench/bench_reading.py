"""Reports of 100 million events: a default recording of redis, played again and again.

BENCH_EVENTS sets another number.
"""

import os

from figures import Figure, cost
from support.harness import TRACECTL, recording, redis, run
from support.repeated import repeat

EVENTS = int(os.environ.get("BENCH_EVENTS", 100_000_000))
REQUESTS = 200_000
VIEWS = ["summary", "flat", "syscalls", "waits", "requests"]


def measure(directory):
    short, long = directory / "short.trc", directory / "long.trc"
    with redis(directory) as server, recording(short, "-p", server.pid):
        run("redis-benchmark", "-s", server.socket, "-t", "get", "-n", REQUESTS)
    repeat(short, long, EVENTS)
    cpus = len(os.sched_getaffinity(0))
    for view in VIEWS:
        reading = cost(TRACECTL, "report", view, "-i", long)
        what = f"report {view} of {EVENTS / 1e6:g} million events"
        yield Figure(what, "s", reading.seconds)
        busy = reading.cpu_seconds / reading.seconds
        yield Figure(f"{what}: CPUs busy; all", "", busy, cpus, at_least=0.8)
        yield Figure(f"{what}: memory", "MB", reading.peak_mb, at_most=500)
