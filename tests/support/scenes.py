"""What the tests of Ruby and PHP share. Each scene of a workload notes its stack and spins."""

import json
import types
from collections import Counter
from pathlib import Path

from support.harness import record, recording, running, tell, wait_until_asleep
from support.runtimes import frames_of, names, places


def play(trace, *argv, options=("-e", "cpu")):
    """Records a workload once it is ready. Gives its truths, its samples and what `record` said."""
    with running(*argv) as workload:
        workload.stdout.readline()
        with recording(trace, "-p", workload.pid, *options) as client:
            truths = json.loads(tell(workload))
    samples = frames_of(trace, "sample")
    return types.SimpleNamespace(trace=trace, truths=truths, samples=samples, said=client.messages)


def record_asleep(trace, *argv, options=()):
    """Records a workload whose threads all sleep throughout, and gives its truths."""
    with running(*argv) as workload:
        workload.stdout.readline()
        truths = json.loads(tell(workload))
        wait_until_asleep(workload.pid)
        record(trace, "-p", workload.pid, "-d", "100ms", *options)
    return truths


def with_function(stacks, part):
    """Those with a function that has this in its name."""
    return [stack for stack in stacks if any(part in name for name in names(stack))]


def spinning(stacks):
    """Those in the workload's spin(), whatever its class."""
    return [s for s in stacks if any(name.split("#")[-1] == "spin" for name in names(s))]


def in_generated_code(stacks):
    return [stack for stack in stacks if "/perf-" in (stack[0]["object"] or "")]


def callers_of(function, own):
    """The places outside a function; None if it is not among them."""
    functions = [place[0] for place in own]
    return tuple(own[functions.index(function) + 1 :]) if function in functions else None


def assert_spins_as(stacks, runtime, truths, comparable=list, whole=True):
    """spin() has just these stacks of callers, each in many samples.

    comparable turns a list of places into the form that both sides have in common.
    """
    found = Counter()
    for stack in stacks:
        callers = callers_of("spin", comparable(places(stack, runtime)))
        if callers is not None:
            assert not whole or "[truncated]" not in names(stack), names(stack)
            found[callers] += 1
    wanted = {tuple(comparable(list(map(tuple, truth)))) for truth in truths}
    assert set(found) == wanted, f"found {set(found) - wanted}, missed {wanted - set(found)}"
    assert min(found.values()) >= 10, found


def objects_between(stack, inner, outer):
    """The objects of the native frames between two functions, known by how their names end."""
    first, last = (
        [name.endswith(end) for name in names(stack)].index(True) for end in (inner, outer)
    )
    return " ".join(frame["object"] for frame in stack[first:last] if frame["runtime"] == "native")


def patched(original, copy, old, new):
    """A copy of a program or library with other bytes in it."""
    content = Path(original).read_bytes()
    assert old in content and len(old) == len(new)
    copy.write_bytes(content.replace(old, new))
    copy.chmod(0o755)
    return copy


def assert_refused(played, runtime, words):
    """One line says why, and the stacks have only native frames."""
    lines = [line for line in played.said.splitlines() if "only native frames" in line]
    assert len(lines) == 1 and words in lines[0], played.said
    assert played.samples and not any(places(stack, runtime) for stack in played.samples)
