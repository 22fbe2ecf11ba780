"""The heap's agent in redis, during a recording and after it; and in Python, beside memray."""

import contextlib
import re
import statistics
from pathlib import Path

from figures import Figure, alternate
from support.harness import recording, redis, report, run, running, tell
from support.runtimes import listed

ROUNDS = 7
REQUESTS = 200_000
MEMRAY = [Path(folder, "bin") for folder in listed("peers") if Path(folder, "bin/memray").exists()]
PYTHON = MEMRAY[0] / "python" if MEMRAY else "python3"
WORK = """
import time
def row(i): return {"id": i, "name": str(i), "tags": [i + 1000, i + 2000]}
def page(): return [row(i) for i in range(1000)]
print(flush=True)
input()
start = time.thread_time()
for _ in range(200): page()
print((time.thread_time() - start) / 200_000 * 1e9, "ns", flush=True)
"""


def cpu_ns(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in tasks)


def request_ns(server):
    before = cpu_ns(server.pid)
    load = "-P", 32, "-c", 8, "-r", 10000, "-t", "set,get", "-n", REQUESTS
    run("redis-benchmark", "-s", server.socket, "-q", *load)
    return (cpu_ns(server.pid) - before) / (2 * REQUESTS)


def redis_round(directory):
    """A fresh server, since the agent never leaves one."""
    trace = directory / "redis.trc"
    with redis(directory) as server:
        request_ns(server)
        alone = request_ns(server)
        with recording(trace, "-e", "heap", "--heap-method", "agent", "-p", server.pid):
            attached = request_ns(server)
        return alone, attached, request_ns(server), report(trace, "heap")["pause_ns"]


def row_ns(script, launcher=(), observer=lambda pid: contextlib.nullcontext()):
    with running(PYTHON, *launcher, script) as program:
        program.stdout.readline()
        with observer(program.pid):
            return float(re.match(r"[\d.]+", tell(program))[0])


def measure(directory):
    rounds = [redis_round(directory) for _ in range(ROUNDS)]
    alone, attached, after, pause = map(statistics.median, zip(*rounds))
    what = "CPU time of a pipelined redis request"
    yield Figure(f"{what}: sampled heap", "ns", attached, alone, at_most=1.05)
    yield Figure(f"{what}: after the detach", "ns", after, alone, at_most=1.02)
    yield Figure("longest pause of a first attach to redis", "ms", pause / 1e6, at_most=5)

    script, trace = directory / "work.py", directory / "python.trc"
    script.write_text(WORK)

    def traced(*options):
        heap = "-e", "heap", "--heap-method", "agent", *options
        return row_ns(script, observer=lambda pid: recording(trace, *heap, "-p", pid))

    ways = dict(alone=lambda: row_ns(script), sampled=traced)
    ways["exact"] = lambda: traced("--heap-interval", 1)
    if MEMRAY:
        memray = (
            "-m",
            "memray",
            "run",
            "-qf",
            "-o",
            directory / "memray",
            "--trace-python-allocators",
        )
        ways["memray"] = lambda: row_ns(script, memray)
    ns = alternate(3, **ways)
    peer = ns["memray"] - ns["alone"] if MEMRAY else None
    for way in ("sampled", "exact"):
        what = f"added to a Python row of five objects, beside memray: {way}"
        yield Figure(what, "ns", ns[way] - ns["alone"], peer, at_most=0.5 if MEMRAY else None)
