"""Whole stacks of Debian's sqlite3, redis and python3 at 10 kHz, beside perf's DWARF mode."""

import contextlib
import os
import re
import signal
import statistics
import subprocess
import time
from pathlib import Path

from figures import Figure, alternate, cost
from support.harness import TRACECTL, recording, redis, report, run, running, tell, tracectl

HZ = 10000
SAMPLES = 30500
QUERY = (
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 60000) "
    "select count(distinct hex(i * 7919)) + sum(length(printf('%x', i))) from n;"
)
SCRIPT = """
import json, re, sys
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
for line in sys.stdin:
    rows = [{"key": str(i * 7919), "value": fib(i % 12)} for i in range(8000)]
    text = json.dumps(sorted(rows, key=lambda row: row["key"]))
    print(len(re.findall("[0-9]+", text)) + len(json.loads(text)), flush=True)
"""


# Each program is a pid, and a function that has it do one fixed piece of work.
@contextlib.contextmanager
def sqlite3_program(directory):
    with running("sqlite3", ":memory:") as process:
        yield process.pid, lambda: tell(process, QUERY)


@contextlib.contextmanager
def python3_program(directory):
    with running("/usr/bin/python3", "-c", SCRIPT) as process:
        yield process.pid, lambda: tell(process)


@contextlib.contextmanager
def redis_program(directory):
    with redis(directory) as server:
        load = ["redis-benchmark", "-s", server.socket, "-q", "-n", 15000, "-P", 16, "-r", 10000]
        yield server.pid, lambda: run(*load, "-t", "set,get,zadd")


def piece_seconds(pid, work, total):
    """Works for that much of the program's CPU time, and gives the time that a piece took."""
    marks = []
    while not marks or marks[-1] - marks[0] < total:
        if marks:
            work()
        marks.append(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9)
    return statistics.median(after - before for before, after in zip(marks, marks[1:]))


@contextlib.contextmanager
def perf_recording(data, pid):
    (control, command), (answer, ack) = os.pipe(), os.pipe()
    argv = ["perf", "record", "-z", "--call-graph", "dwarf,65528", "-e", "cpu-clock", "-F", HZ]
    argv += [
        "-k",
        "CLOCK_MONOTONIC",
        "-N",
        "-o",
        data,
        "-p",
        pid,
        "-D",
        -1,
        "--control",
        f"fd:{control},{ack}",
    ]
    with running(*argv, pass_fds=[control, ack], stderr=subprocess.DEVNULL) as perf:
        os.close(control)
        os.close(ack)
        os.write(command, b"enable\n")
        assert os.read(answer, 8), "perf record did not start"
        yield
        perf.send_signal(signal.SIGINT)
        perf.wait()
    os.close(command)
    os.close(answer)


def whole_percent(trace):
    lines = tracectl("export", "--format", "folded", "-i", trace, "-o", "-").stdout.splitlines()
    counts = [(int(line.rsplit(" ", 1)[1]), "[truncated]" in line) for line in lines]
    return 100 * sum(n for n, cut in counts if not cut) / sum(n for n, _ in counts)


def measure_program(name, directory, pid, work):
    trace, data = directory / f"{name}.trc", directory / f"{name}.data"
    work()
    with recording(trace, "-e", "cpu", "-F", HZ, "-p", pid):
        ours = piece_seconds(pid, work, SAMPLES / HZ)
    alone = piece_seconds(pid, work, 1.5)
    with perf_recording(data, pid):
        piece_seconds(pid, work, SAMPLES / HZ / 5)
        fifth = f",{time.monotonic():.6f}"
        theirs = piece_seconds(pid, work, SAMPLES / HZ * 4 / 5)

    flat = report(trace, "flat")
    samples = flat["samples"]
    statistics_text = run("perf", "report", "--stats", "-i", data).stdout
    perf_samples = int(re.search(r"SAMPLE events: +(\d+)", statistics_text)[1])
    # All of it would take perf half a minute for each program. This is in perf's favour.
    perf_report = cost("perf", "report", "--stdio", "--time", fifth, "-i", data).seconds
    our_report = alternate(3, ours=lambda: cost(TRACECTL, "report", "flat", "-i", trace).seconds)

    yield Figure(f"{name}: whole stacks, of {samples}", "%", whole_percent(trace), at_least=99)
    yield Figure(f"{name}: lost at 10 kHz", "events", flat["lost"], at_most=0)
    # By the samples that were due, since one that perf drops has cost the target too.
    added = [1e6 * (seconds - alone) / (seconds * HZ) for seconds in (ours, theirs)]
    yield Figure(f"{name}: cost to the target a sample", "us", *added, at_most=1)
    sizes = trace.stat().st_size / samples, data.stat().st_size / perf_samples
    yield Figure(f"{name}: file size a sample", "B", *sizes, at_most=1 / 3)
    what = f"{name}: report flat of all, beside perf report of a fifth"
    yield Figure(what, "s", our_report["ours"], perf_report, at_most=1 / 20)


def measure(directory):
    for program in (sqlite3_program, redis_program, python3_program):
        with program(directory) as (pid, work):
            name = program.__name__.removesuffix("_program")
            yield from measure_program(name, directory, pid, work)
