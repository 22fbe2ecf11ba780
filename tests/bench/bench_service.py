"""The flight recorder's cost, snapshots, what bystanders pay, and the idle daemon."""

import contextlib
import os
import signal
import statistics
import subprocess
import time
from typing import Iterator

from figures import Figure, alternate
from harness import (
    TRACECTL,
    daemon,
    need,
    redis,
    run,
    running,
    tell,
    tracectl,
    wait_until,
    workload,
)
from service import descendants, listed, obedient, proc_text, status_field

ROUNDS = 11
REQUESTS = 40_000
RUNS = 3
RING = ("-e", "cpu,sched", "-F", 99, "--ring", "64M")
HOOKED = {
    "cpu": "syscall",
    "syscalls": "syscall",
    "mmap": "syscall",
    "sched": "context switch",
    "faults": "page fault",
}
PERF_EVENTS = "cpu-clock/freq=99/,sched:sched_switch,sched:sched_waking"


def cpu_ns(pids) -> int:
    """The scheduler's own account of every thread, which is finer than clock ticks."""
    threads = [(pid, tid) for pid in pids for tid in os.listdir(f"/proc/{pid}/task")]
    return sum(int(proc_text(pid, f"task/{tid}/schedstat").split()[0]) for pid, tid in threads)


def us_a_request(server, recorders=()) -> float:
    """After a warm-up: a ring runs for weeks, and opens each object only once."""
    # Whether the two share a CPU changes a request's cost more than any recorder does.
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(server.pid, cpus[:1])
    load = ("taskset", "-c", cpus[-1], "redis-benchmark", "-s", server.socket, "-c", 50)
    load += ("-t", "get", "-q", "-n", REQUESTS)
    run(*load)
    pids = [server.pid, *recorders]
    before = cpu_ns(pids)
    for _ in range(RUNS):
        run(*load)
    return (cpu_ns(pids) - before) / (RUNS * REQUESTS) / 1000


@contextlib.contextmanager
def detached(tracerd, pid: int, *args):
    tracectl("record", "-p", pid, *args, "--detach", "bench", env=tracerd.env)
    yield [tracerd.pid, *descendants(tracerd.pid)]
    tracectl("stop", "bench", env=tracerd.env)
    wait_until(lambda: not descendants(tracerd.pid), "the recording's processes to end")


@contextlib.contextmanager
def perf_record(directory, pid: int):
    """perf, once it has acknowledged that its events are on."""
    argv = ["perf", "record", "-z", "-g", "-N", "-B", "-e", PERF_EVENTS, "-p", pid, "-D", "-1"]
    argv += ["--control", "fd:0,1", "-o", directory / "perf.data"]
    with running(*argv, stderr=subprocess.DEVNULL) as perf:
        assert "ack" in tell(perf, "enable"), "perf record did not start"
        yield [perf.pid]
        perf.send_signal(signal.SIGINT)
        perf.wait()


def ring_cost(directory, tracerd) -> Iterator[Figure]:
    need("perf")
    ours, peer, share = [], [], []
    with redis(directory) as server:
        for _ in range(ROUNDS):
            with detached(tracerd, server.pid, *RING) as recorders:
                ring = us_a_request(server, recorders)
            bare = us_a_request(server)
            with perf_record(directory, server.pid) as recorders:
                peer.append(us_a_request(server, recorders) - bare)
            ours.append(ring - bare)
            share.append(100 * (ring - bare) / bare)
    median = statistics.median
    what = "CPU time that a ring adds to a redis request; perf record -z"
    yield Figure(what, "us", median(ours), median(peer), at_most=0.5)
    low, _, high = statistics.quantiles(share, n=4)
    what = f"The same as a share of redis's own (quartiles {low:.1f} to {high:.1f})"
    yield Figure(what, "%", median(share), at_most=2)


def milliseconds(output, *argv, **kwargs) -> float:
    output.unlink(missing_ok=True)
    start = time.monotonic()
    run(*argv, output, **kwargs)
    return (time.monotonic() - start) * 1000


def snapshot_time(directory, tracerd) -> Iterator[Figure]:
    saved, copied = directory / "snapshot.trc", directory / "copy.trc"
    snapshot = (TRACECTL, "snapshot", "bench", "-o")
    with obedient() as target, detached(tracerd, target.pid, "-e", "syscalls", "--ring", "64M"):
        while listed(tracerd)["bench"]["bytes"] < 68 << 20:
            tell(target, "calls 200000")
        times = alternate(
            ROUNDS,
            ours=lambda: milliseconds(saved, *snapshot, env=tracerd.env),
            peer=lambda: milliseconds(copied, "cp", "--reflink=never", saved),
        )
    what = f"Snapshot of a 64 MiB ring ({saved.stat().st_size >> 20} MiB); cp"
    yield Figure(what, "ms", times["ours"], times["peer"], at_most=2)


def bystander_costs(tracerd) -> Iterator[Figure]:
    """The operation that each source hooks, in a process that is not its target. Minima."""

    def fastest(operation: str) -> float:
        column = ("syscall", "context switch", "page fault").index(operation)
        return min(float(run(workload("bystander")).stdout.split()[column]) for _ in range(3))

    with obedient() as idle_target:
        for source, operation in HOOKED.items():
            bare, beside = [], []
            for _ in range(4):
                bare.append(fastest(operation))
                with detached(tracerd, idle_target.pid, "-e", source, "--ring", "1M"):
                    beside.append(fastest(operation))
            what = f"A bystander's {operation} beside -e {source}; no recording"
            yield Figure(what, "ns", min(beside), min(bare))


def idle_cost(tracerd) -> Iterator[Figure]:
    resident = int(status_field(tracerd.pid, "VmRSS")) / 1024
    yield Figure("Idle daemon, resident", "MB", resident, at_most=10)
    time.sleep(0.1)
    before = int(status_field(tracerd.pid, "voluntary_ctxt_switches"))
    time.sleep(2)
    wakeups = int(status_field(tracerd.pid, "voluntary_ctxt_switches")) - before
    yield Figure("Idle daemon, in 2 s", "wake-ups", wakeups, at_most=0)


def measure(directory) -> Iterator[Figure]:
    with daemon(directory, stderr=subprocess.DEVNULL) as tracerd:
        yield from ring_cost(directory, tracerd)
        yield from snapshot_time(directory, tracerd)
        yield from bystander_costs(tracerd)
        yield from idle_cost(tracerd)
