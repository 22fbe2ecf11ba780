"""gunicorn with Flask at 999 Hz, beside py-spy at the same rate."""

import contextlib
import functools
import shutil
import signal
import statistics
import time
from pathlib import Path

from figures import Figure
from support.harness import recording, report, running
from support.python_programs import shop
from support.runtimes import frames_of, listed, places, share_whole
from support.service import descendants

HZ = 999
ROUNDS = 5
REQUESTS = 600
PY_SPY = shutil.which("py-spy", path=":".join(f"{folder}/bin" for folder in listed("peers")))
PEERS = {"py-spy": [], "py-spy --nonblocking": ["--nonblocking"]} if PY_SPY else {}


def cpu_seconds(pid):
    """Of the process and all below it."""
    files = [
        f for p in (pid, *descendants(pid)) for f in Path(f"/proc/{p}/task").glob("*/schedstat")
    ]
    return sum(int(path.read_text().split()[0]) for path in files) / 1e9


@contextlib.contextmanager
def py_spy(directory, pid, *options):
    argv = [PY_SPY, "record", "-p", pid, "-r", HZ, "-f", "raw", "-o", directory / "spy", *options]
    with running(*argv) as spy:
        assert "Sampling" in spy.stdout.readline()
        yield spy
        spy.send_signal(signal.SIGINT)
        spy.communicate()


def serve(server, profiler):
    """The time of a request, and the share of a CPU that the profiler took meanwhile."""
    with profiler as process:
        for _ in range(REQUESTS // 10):
            server.fetch()
        start, cpu = time.monotonic(), cpu_seconds(process.pid) if process else 0
        for _ in range(REQUESTS):
            server.fetch()
        seconds = time.monotonic() - start
        return seconds / REQUESTS, (cpu_seconds(process.pid) - cpu) / seconds if process else 0


def measure(directory):
    trace = directory / "python.trc"
    with shop(directory) as server:
        [worker] = descendants(server.pid)
        ways = {
            "alone": contextlib.nullcontext,
            "ours": lambda: recording(trace, "-e", "cpu", "-F", HZ, "-p", worker),
        }
        ways |= {name: functools.partial(py_spy, directory, worker, *PEERS[name]) for name in PEERS}
        rounds = [{name: serve(server, way()) for name, way in ways.items()} for _ in range(ROUNDS)]
        # Half a minute's samples, taken faster, so that the names weigh as they would.
        with recording(directory / "long.trc", "-e", "cpu", "-F", 10 * HZ, "-p", worker):
            end = cpu_seconds(worker) + 3
            while cpu_seconds(worker) < end:
                server.fetch()

    def slowdown(name):
        return statistics.median(100 * (one[name][0] / one["alone"][0] - 1) for one in rounds)

    def cpu(name):
        return statistics.median(100 * one[name][1] for one in rounds)

    stacks = frames_of(trace, "sample")
    whole = share_whole(stacks) * sum(bool(places(s, "python")) for s in stacks) / len(stacks)
    yield Figure(
        f"whole stacks with Python frames, of {len(stacks)}", "%", 100 * whole, at_least=99
    )
    yield Figure("a request slows by", "%", slowdown("ours"), at_most=3)
    if not PEERS:
        yield Figure("the recorder's CPU; py-spy is not installed", "%", cpu("ours"))
    for peer in PEERS:
        times = (100 + slowdown(name) for name in ("ours", peer))
        yield Figure(f"a request's time of that alone, beside {peer}", "%", *times, at_most=1)
        yield Figure(f"the recorder's CPU, beside {peer}", "%", cpu("ours"), cpu(peer), at_most=0.5)
    samples = report(directory / "long.trc", "flat")["samples"]
    size = (directory / "long.trc").stat().st_size / samples
    yield Figure(f"file size a sample, of {samples}", "B", size, at_most=12)
