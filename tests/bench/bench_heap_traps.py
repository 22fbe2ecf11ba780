"""What -e heap costs a busy program that only traps can follow, and how near its estimate comes."""

import time

from figures import Figure, alternate
from support.harness import recording, redis, report, run, running, tell, workload

ROUNDS = 3
BUSY_ROUNDS = 600_000
ALLOCS_PER_ROUND = 16
REQUESTS = 2_500_000
TRAPS = ("-e", "heap", "--heap-method", "uprobes")


def busy_seconds(trace=None):
    with running(workload("heap_busy"), "leak", BUSY_ROUNDS) as target:
        target.stdout.readline()
        if not trace:
            return float(tell(target).split()[1])
        with recording(trace, *TRAPS, "-p", target.pid):
            return float(tell(target).split()[1])


def cpu_seconds(pid):
    return time.clock_gettime((~pid << 3) | 2)  # The process's CPU clock.


def redis_seconds(server):
    before = cpu_seconds(server.pid)
    run("redis-benchmark", "-s", server.socket, "-t", "set", "-P", 32, "-n", REQUESTS, "-q")
    return cpu_seconds(server.pid) - before


def redis_traced(server, trace):
    with recording(trace, *TRAPS, "-p", server.pid):
        return redis_seconds(server)


def measure(directory):
    trace = directory / "traps.trc"
    cpu = alternate(ROUNDS, alone=busy_seconds, traced=lambda: busy_seconds(trace))
    yield Figure("CPU time of a static program", "s", cpu["traced"], cpu["alone"], at_most=1.05)
    estimate = report(trace, "heap")["allocs"]
    yield Figure("its allocations, estimated", "", estimate, BUSY_ROUNDS * ALLOCS_PER_ROUND)
    with redis(directory) as server:
        cpu = alternate(
            ROUNDS, alone=lambda: redis_seconds(server), traced=lambda: redis_traced(server, trace)
        )
    yield Figure("CPU time of a pipelined redis", "s", cpu["traced"], cpu["alone"], at_most=1.05)
