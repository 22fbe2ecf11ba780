"""What the tests of stacks and of names share."""

import shlex
from collections import Counter

from support.harness import ROOT, dump, record, run

CHAIN = ROOT / "tests/workloads/stack_chain.c"
# The stacks of stack_chain.c's hot loop, with debug information and with symbols alone.
WITH_LINES = ["spin", "leaf", "inlined", "outer", "main"]
WITH_SYMBOLS = ["leaf", "outer", "main"]
SAMPLING = ["-e", "cpu", "-F", 4000]


def build(output, *flags, compiler="gcc"):
    """stack_chain.c as Debian builds programs: optimised, and without frame pointers."""
    run(compiler, "-O2", "-fomit-frame-pointer", CHAIN, "-o", output, *flags)
    return output


def build_id(path):
    return run("readelf", "-n", path).stdout.split("Build ID: ")[1].split()[0]


def stacks_in(trace, *args):
    return [event["stack"] for event in dump(trace, "--kind", "sample", *args)]


def profile(directory, *command, options=(), **kwargs):
    """The stacks of a command's samples. The trace stays, as trace.trc."""
    record(directory / "trace.trc", *SAMPLING, *options, "--", *command, **kwargs)
    return stacks_in(directory / "trace.trc")


def profile_each(directory, commands):
    """The stacks of each of a dictionary's commands. One recording spares the others' start-up."""
    lines = [f"{shlex.join(map(str, argv))} & echo $!; wait" for argv in commands.values()]
    trace = directory / "trace.trc"
    pids = record(trace, *SAMPLING, "--", "sh", "-c", "\n".join(lines)).stdout.split()
    samples = dump(trace, "--kind", "sample")
    return {
        key: [sample["stack"] for sample in samples if sample["pid"] == int(pid)]
        for key, pid in zip(commands, pids, strict=True)
    }


def in_order(names, stack):
    """Whether the names are all in the stack, in this order."""
    frames = iter(stack)
    return all(name in frames for name in names)


def commonest(stacks):
    return [(count, stack[:14]) for stack, count in Counter(map(tuple, stacks)).most_common(4)]


def without_interrupt(stack):
    """What an interrupt that was running on top of it had interrupted."""
    entries = [i for i, name in enumerate(stack) if name.startswith(("asm_", "el0t_64_irq"))]
    return stack[entries[-1] + 1 :] if entries else stack


def assert_mostly(stacks, innermost, share=0.95):
    """Between start-up and exit, stacks start with exactly these frames, and are whole.

    The workload's looks at the clock do not count: on a crowded CPU it is preempted there.
    """
    stacks = [without_interrupt(stack) for stack in stacks]
    found = [i for i, stack in enumerate(stacks) if stack[: len(innermost)] == innermost]
    assert len(found) >= 20, commonest(stacks)
    during = stacks[found[0] : found[-1] + 1]
    others = [s for s in during if s[: len(innermost)] != innermost and "clock_gettime" not in s]
    assert len(found) >= share * (len(found) + len(others)), commonest(during)
    assert len(during) > len(stacks) / 2, commonest(stacks)
    assert not any("[truncated]" in stack for stack in during), commonest(during)


def assert_callers(stacks, function, callers):
    """Every stack with the function goes on through the callers, and is whole."""
    found = [stack for stack in stacks if function in stack]
    assert len(found) >= 20, commonest(stacks)
    wrong = [s for s in found if not in_order([function, *callers], s) or "[truncated]" in s]
    assert not wrong, commonest(wrong)
