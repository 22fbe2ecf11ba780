"""What the hooks add to one syscall, switch or page fault, beside empty hooks there."""

import contextlib
import functools
import random
import subprocess

from figures import Figure
from overhead import SCHED_HOOKS, SYSCALL_HOOKS, detached, empty_hooks, median_and_error
from support.harness import daemon, record, run, workload
from support.service import obedient

ROUNDS = 9
CALLS = 300_000
OPERATIONS = "syscall", "context switch", "page fault"  # As the bystander prints them.
HOOKED = {
    "cpu": ("syscall", ["cpu=999"]),
    "syscalls": ("syscall", SYSCALL_HOOKS),
    "sched": ("context switch", SCHED_HOOKS),
    "faults": ("page fault", ["faults"]),
}


def in_turns(**ways):
    """Each way's results, a round at a time, in an order that changes."""
    results = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name in random.sample(list(ways), len(ways)):
            results[name].append(ways[name]())
    return results


def beside(what, ours, peer, **target):
    error = median_and_error([a / b for a, b in zip(ours, peer)])[1]
    medians = median_and_error(ours)[0], median_and_error(peer)[0]
    return Figure(f"{what} (ratio +-{error:.2f})", "ns", *medians, **target)


def bystanders(tracerd):
    def fastest(operation, hooks):
        with hooks():
            lines = [run(workload("bystander")).stdout.split() for _ in range(2)]
        return min(float(line[OPERATIONS.index(operation)]) for line in lines)

    with obedient() as idle:
        for source, (operation, hooks) in HOOKED.items():
            ours = functools.partial(detached, tracerd, idle.pid, "-e", source, "--ring", "1M")
            ns = in_turns(
                ours=functools.partial(fastest, operation, ours),
                floor=functools.partial(fastest, operation, functools.partial(empty_hooks, *hooks)),
                bare=functools.partial(fastest, operation, contextlib.nullcontext),
            )
            what = f"a bystander's {operation} beside -e {source}"
            unchanged = {"at_most": 1.02} if source == "faults" else {}
            yield beside(f"{what}; empty hooks", ns["ours"], ns["floor"], at_most=1.1)
            yield beside(f"{what}; no hooks", ns["ours"], ns["bare"], **unchanged)


def traced_syscall(directory):
    loop = [workload("hot_loop"), "getppid", CALLS]

    def hooked(*hooks):
        with empty_hooks(*hooks):
            return float(run(*loop).stdout)

    ns = in_turns(
        ours=lambda: float(record(directory / "loop.trc", "-e", "syscalls", "--", *loop).stdout),
        floor=lambda: hooked(*SYSCALL_HOOKS),
        clocks=lambda: hooked(*(f"{hook}+clock" for hook in SYSCALL_HOOKS)),
        bare=hooked,
    )
    yield beside("a traced getppid; empty hooks", ns["ours"], ns["floor"], at_most=1.1)
    yield beside("a traced getppid; hooks that only read the clock", ns["ours"], ns["clocks"])
    yield beside("a traced getppid; no hooks", ns["ours"], ns["bare"])


def measure(directory):
    with daemon(directory, stderr=subprocess.DEVNULL) as tracerd:
        yield from bystanders(tracerd)
    yield from traced_syscall(directory)
