"""What a traced syscall costs the target and the disk, and how fast it is reported."""

import signal
import subprocess

from figures import Figure, alternate, cost, perf
from support.harness import (
    TRACECTL,
    record,
    recording,
    redis,
    report,
    run,
    running,
    wait_until,
    workload,
)

CALLS = 1_000_000
PERF_RECORD = ["record", "-z", "-e", "raw_syscalls:*"]


def loop(count):
    return [workload("hot_loop"), "getppid", count]


def on_redis(directory):
    ours, theirs = directory / "redis.trc", directory / "redis.data"
    with redis(directory) as server:
        load = ["redis-benchmark", "-s", server.socket, "-n", 100000, "-t", "set,get", "-q"]
        with recording(ours, "-p", server.pid, "-e", "syscalls"):
            run(*load)
        argv = perf(*PERF_RECORD, "-o", theirs, "-p", server.pid)
        with running(*argv, stderr=subprocess.DEVNULL) as peer:
            wait_until(lambda: theirs.exists() and theirs.stat().st_size, "perf")
            run(*load)
            peer.send_signal(signal.SIGINT)
            peer.wait()
    calls = sum(row["calls"] for row in report(ours, "syscalls")["rows"])
    return [path.stat().st_size / calls for path in (ours, theirs)]


def measure(directory):
    ours, theirs = directory / "loop.trc", directory / "loop.data"
    lost = []

    def traced(*events):
        each = float(record(ours, *events, "--", *loop(CALLS)).stdout)
        lost.append(report(ours, "syscalls")["lost"])
        return each

    ns = alternate(
        5,
        native=lambda: float(run(*loop(CALLS)).stdout),
        default=traced,
        ours=lambda: traced("-e", "syscalls"),
        perf=lambda: float(run(*perf(*PERF_RECORD, "-o", theirs, "--", *loop(CALLS))).stdout),
    )
    added = {name: value - ns["native"] for name, value in ns.items()}
    yield Figure("time added to a getppid", "ns", added["ours"], added["perf"], at_most=0.25)
    yield Figure("the same with every default source on", "ns", added["default"], added["perf"])
    yield Figure("events lost in all those runs", "", sum(lost), at_most=0)
    sizes = [path.stat().st_size / CALLS for path in (ours, theirs)]
    yield Figure("disk for a getppid", "B", *sizes, at_most=0.5)
    yield Figure("disk for a syscall of redis", "B", *on_redis(directory))

    mine = cost(TRACECTL, "report", "syscalls", "-i", ours)
    peer = cost(*perf("report", "--stdio", "-i", theirs))
    yield Figure("report on a million calls", "s", mine.seconds, peer.seconds, at_most=0.05)
    record(ours, "-e", "syscalls", "--", *loop(20 * CALLS))
    long = cost(TRACECTL, "report", "syscalls", "-i", ours)
    yield Figure("its memory on a million", "MB", mine.peak_mb, at_most=100)
    yield Figure("its memory on twenty million", "MB", long.peak_mb, at_most=100)
