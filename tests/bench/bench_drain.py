"""What one busy CPU produces, against what a drain thread and the writer sustain."""

import json
import os
import time
from pathlib import Path

from figures import Figure
from support.harness import daemon, recording, report, run, running, tell
from support.load_checks import PROGRAMS, children, thinned_calls

SYSCALL_RECORD_SIZE = 120
PAGE_RECORD_SIZE = 4096 + 32  # A page of a stack.


def cpu_seconds(pid):
    """Of the main thread, and of the others."""
    spent = {
        int(task.name): int((task / "schedstat").read_text().split()[0]) / 1e9
        for task in Path(f"/proc/{pid}/task").iterdir()
    }
    return spent.pop(pid), sum(spent.values())


def rates(directory, what, count, *options):
    """Events in a CPU-second of each part. The workload has one CPU, and the daemon the others."""
    trace, (cpu, *others) = directory / "drain.trc", os.sched_getaffinity(0)
    pinned = ["taskset", "-c", cpu, PROGRAMS / "crowd", what, count]
    with daemon(directory) as server, running(*pinned) as crowd:
        os.sched_setaffinity(server.pid, others or [cpu])
        crowd.stdout.readline()
        with recording(trace, "-p", crowd.pid, *options, env=server.env):
            (collector,) = children(server.pid)
            parts = collector, *children(collector)
            before, start = [cpu_seconds(pid) for pid in parts], time.monotonic()
            tell(crowd)
            seconds = time.monotonic() - start
            time.sleep(0.5)
            after = [cpu_seconds(pid) for pid in parts]
    kept = count - report(trace, "info")["lost"] - thinned_calls(trace)
    return {
        "CPU": count / seconds,
        "a drain thread": kept / (after[0][0] - before[0][0]),
        "the writer's main thread": kept / (after[1][0] - before[1][0]),
        "the compressing thread": kept / (after[1][1] - before[1][1]),
    }


def rig(rings, threads, size):
    return json.loads(run(PROGRAMS / "drain_rig", rings, threads, size, 2 * 10**9 // size).stdout)


def many_cpus(writer_rate, cpus=128):
    """By replay, which also checks that each record comes out once and in order."""
    one, many = (rig(rings, 1, SYSCALL_RECORD_SIZE) for rings in (1, cpus))
    ns = 1e9 / writer_rate + many["merge_ns"] - one["merge_ns"]
    yield Figure(f"syscalls of each of {cpus} CPUs before any is thinned", "k/s", 1e6 / ns / cpus)


def measure(directory):
    for name, *case in [
        ("syscalls", "flood", 8_000_000, "-e", "syscalls"),
        ("syscalls with one stack", "flood", 1_000_000, "-e", "syscalls", "--stacks"),
        ("syscalls with 65,536 stacks", "cpus", 1_000_000, "-e", "syscalls", "--stacks"),
        ("page faults", "faults", 1_000_000, "-e", "faults"),
    ]:
        measured = rates(directory, *case)
        made = measured.pop("CPU")
        for part, rate in measured.items():
            # The daemon allows one drain thread for every two CPUs.
            least = 2 if part == "a drain thread" else None
            what = f"{name}: {part}, against a busy CPU"
            yield Figure(what, "M/s", rate / 1e6, made / 1e6, at_least=least)
        rate = measured["the writer's main thread"]
        if "--stacks" in case:
            yield Figure(f"{name}: unwound by one core", "M/s", rate / 1e6, at_least=1)
        elif name == "syscalls":
            yield from many_cpus(rate)

    few, many = (rig(rings, 1, SYSCALL_RECORD_SIZE) for rings in (16, 256))
    one, two = (rig(16, threads, PAGE_RECORD_SIZE) for threads in (1, 2))
    yield Figure("a drain thread on 16 rings of syscalls", "M/s", 1000 / few["drain_ns"])
    yield Figure("the same in bytes", "GB/s", SYSCALL_RECORD_SIZE / few["drain_ns"])
    speeds = [PAGE_RECORD_SIZE / result["drain_wall_ns"] for result in (two, one)]
    yield Figure("two threads on 16 rings of stacks, against one", "GB/s", *speeds, at_least=1.3)
    merges = many["merge_ns"], few["merge_ns"]
    yield Figure("merging a record among 256 rings, against 16", "ns", *merges, at_most=3)
