"""The flight recorder's cost, snapshots, and the idle daemon."""

import contextlib
import functools
import os
import random
import re
import socket
import subprocess
import time
from typing import Iterator

from figures import Figure, alternate, perf
from overhead import FLIGHT_RECORDER, cpu_ns, detached, median_and_error
from support.harness import TRACECTL, daemon, need, redis, run, running, tell
from support.service import listed, obedient, status_field

ROUNDS = 11
RING_ROUNDS = 40
SHORT, LONG = 0.3, 4.8  # Seconds. The second spans several of either recorder's compressions.
WARM_UP = 5  # A ring runs for weeks, and opens each object only once.


class Load:
    """redis under 50 clients that never stop."""

    def __init__(self, server, client, connection):
        self.server, self.client, self.connection = server, client, connection

    def requests(self) -> int:
        self.connection.sendall(b"INFO stats\r\n")
        return int(re.search(rb"commands_processed:(\d+)", self.connection.recv(1 << 16))[1])

    def us_a_request(self, seconds: float, *groups) -> list[float]:
        """The CPU time of each group of processes."""
        requests, before = self.requests(), [cpu_ns(pids) for pids in groups]
        time.sleep(seconds)
        requests = self.requests() - requests
        return [(cpu_ns(pids) - ns) / requests / 1000 for pids, ns in zip(groups, before)]


@contextlib.contextmanager
def loaded_redis(directory):
    # Whether the two share a CPU changes a request's cost more than any recorder does.
    cpus = sorted(os.sched_getaffinity(0))
    with redis(directory) as server, socket.socket(socket.AF_UNIX) as connection:
        os.sched_setaffinity(server.pid, cpus[:1])
        connection.connect(str(server.socket))
        argv = ("taskset", "-c", cpus[-1], "redis-benchmark", "-s", server.socket, "-c", 50)
        with running(
            *argv, "-t", "get", "-q", "-n", 2**31 - 1, stdout=subprocess.DEVNULL
        ) as client:
            yield Load(server, client, connection)


@contextlib.contextmanager
def perf_record(data, pid: int, *events):
    """perf, once it has acknowledged that its events are on."""
    argv = perf("record", "-z", "-g", "-N", "-B", *events, "-p", pid, "-D", "-1", "-o", data)
    with running(*argv, "--control", "fd:0,1", stderr=subprocess.DEVNULL) as recorder:
        assert "ack" in tell(recorder, "enable"), "perf record did not start"
        yield recorder.pid


@contextlib.contextmanager
def perf_like_a_ring(directory, load: Load):
    """A process's tracepoints miss its switches in, and its being woken, which the waker sees."""
    own = ("-e", "cpu-clock/freq=99/,sched:sched_switch", "--switch-events")
    woken = ("-e", "sched:sched_waking", "--filter", 'comm == "redis-server"')
    with (
        perf_record(directory / "server.data", load.server.pid, *own) as first,
        perf_record(directory / "client.data", load.client.pid, *woken) as second,
    ):
        yield [first, second]


def hooks_share(load: Load, ring, peer) -> list[tuple[float, float]]:
    """What the kernel's hooks add, in percent of redis's own time, with the errors.

    The client counts too, because a wake-up is recorded in the waker's time.
    """

    def cost(recording) -> list[float]:
        with recording():
            time.sleep(SHORT / 2)
            return load.us_a_request(SHORT, [load.server.pid], [load.client.pid])

    shares = {ring: [], peer: []}
    for _ in range(RING_ROUNDS):
        first, second = random.sample([ring, peer], 2)
        before, bare, after = cost(first), cost(contextlib.nullcontext), cost(second)
        shares[first].append(100 * (sum(before) - sum(bare)) / bare[0])
        shares[second].append(100 * (sum(after) - sum(bare)) / bare[0])
    return [median_and_error(values) for values in shares.values()]


def recorder_share(load: Load, recording) -> float:
    """No difference is taken here, so the machine's drift cancels."""
    with recording() as recorders:
        time.sleep(WARM_UP)
        own, server = load.us_a_request(LONG, recorders, [load.server.pid])
    return 100 * own / server


def ring_cost(directory, tracerd) -> Iterator[Figure]:
    need("perf")
    with loaded_redis(directory) as load:
        ring = functools.partial(detached, tracerd, load.server.pid, *FLIGHT_RECORDER)
        peer = functools.partial(perf_like_a_ring, directory, load)
        own, peers_own = recorder_share(load, ring), recorder_share(load, peer)
        (hooks, error), (peers_hooks, peers_error) = hooks_share(load, ring, peer)
    what = "CPU time that a ring adds, as a share of redis's; perf record -z"
    yield Figure(what, "%", own + hooks, peers_own + peers_hooks, at_most=0.5)
    yield Figure("The same against the aim", "%", own + hooks, at_most=2)
    yield Figure("Of that, in the recorder's processes", "%", own, peers_own)
    what = f"And in redis and its client (95% intervals: +-{error:.1f}; +-{peers_error:.1f})"
    yield Figure(what, "%", hooks, peers_hooks)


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
        yield from idle_cost(tracerd)
