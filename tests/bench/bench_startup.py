"""From the command to the first event, and from Ctrl-C to a finished file."""

import signal
import statistics
import subprocess
import time

from figures import Figure, perf
from overhead import detached
from support.harness import TRACECTL, daemon, dump, redis, run, running

SECONDS = 1.5
PERF_EVENTS = "cpu-clock/freq=999,call-graph=fp/,raw_syscalls:*,sched:sched_switch"


def attach(argv, env=None):
    """When the command was given, and the seconds from Ctrl-C to its end."""
    start = time.monotonic()
    with running(*argv, stderr=subprocess.DEVNULL, env=env) as recorder:
        time.sleep(SECONDS)
        interrupted = time.monotonic()
        recorder.send_signal(signal.SIGINT)
        recorder.wait()
        return start, time.monotonic() - interrupted


def ours(directory, pid, env=None):
    trace = directory / "start.trc"
    start, stop = attach([TRACECTL, "record", "-o", trace, "-p", pid], env)
    return dump(trace, "--kind", "syscall", "--limit", 1)[0]["time_ns"] / 1e9 - start, stop


def theirs(directory, pid, command):
    data = directory / "start.data"
    start, stop = attach([*command, "-k", "mono", "-o", data, "-p", pid])
    first = run(*perf("script", "-i", data, "-F", "time", "-G")).stdout.split(":", 1)[0]
    return float(first) - start, stop


def measure(directory):
    """The target is redis, kept busy. perf runs as it comes, and with events like ours."""
    peers = {
        "perf record": ["perf", "record"],
        "like events": perf("record", "-z", "-e", PERF_EVENTS),
    }
    with redis(directory) as server:
        load = ["redis-cli", "-s", server.socket, "-r", -1, "-i", 0.001, "incr", "key"]
        with running(*load, stdout=subprocess.DEVNULL):
            runs = {name: [] for name in ("ours", *peers)}
            for _ in range(5):
                runs["ours"].append(ours(directory, server.pid))
                for name, command in peers.items():
                    runs[name].append(theirs(directory, server.pid, command))
            with daemon(directory, stderr=subprocess.DEVNULL) as tracerd:
                with detached(tracerd, server.pid, "--ring", "1M"):
                    second = [ours(directory, server.pid, tracerd.env)[0] for _ in range(5)]
    ms = {name: [1000 * statistics.median(x) for x in zip(*pairs)] for name, pairs in runs.items()}
    yield Figure("command to first event", "ms", ms["ours"][0], at_most=100)
    second_ms = 1000 * statistics.median(second)
    yield Figure("the same for a second recording under a daemon", "ms", second_ms, at_most=20)
    for name in peers:
        for i, what in enumerate(["command to first event", "Ctrl-C to finished file"]):
            yield Figure(f"{what}, beside {name}", "ms", ms["ours"][i], ms[name][i], at_most=1)
