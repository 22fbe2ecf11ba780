"""The versions of each language's runtime that a test runs on, and its frames in a trace."""

import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

from support.harness import ROOT, dump

# `make check-runtimes` installs the lists of scripts/runtimes/ here. Unset in `make check`.
FOLDER = os.environ.get("TRACER_RUNTIMES")


def listed(language):
    """The folder of each version in scripts/runtimes/LANGUAGE. None outside check-runtimes."""
    lines = (ROOT / "scripts/runtimes" / language).read_text().splitlines()
    return [Path(FOLDER) / line.split()[0] for line in lines if FOLDER and line[0] != "#"]


def versions(language, program):
    """Parameters for a test or a fixture: the path of Debian's program, then those listed."""
    paths = {"debian": Path("/usr/bin") / program}
    paths |= {folder.name: folder / "bin" / program for folder in listed(language)}
    return [
        pytest.param(
            path,
            id=name,
            marks=pytest.mark.skipif(not shutil.which(path), reason=f"{path} is not installed"),
        )
        for name, path in paths.items()
    ]


def frames_of(trace, kind, *args):
    """The stack of each event of a kind that has one, innermost first.

    A frame is a dictionary of function, runtime, object, file and line.
    """
    events = dump(trace, "--frames", "--kind", kind, *args)
    return [event["stack"] for event in events if event.get("stack")]


def names(stack):
    return [frame["function"] for frame in stack]


def places(stack, runtime):
    """One runtime's functions in a stack, each as (function, the file's base name, line)."""
    return [
        (frame["function"], os.path.basename(frame["file"] or ""), frame["line"])
        for frame in stack
        if frame["runtime"] == runtime and not frame["function"].startswith("[")
    ]


def share_whole(stacks):
    return sum("[truncated]" not in names(stack) for stack in stacks) / len(stacks)


def assert_stacks_match(stacks, runtime, truth, at_least=1):
    """Each stack that has truth's innermost function is whole, and goes on from there as truth.

    truth is the runtime's own account, as places() gives it. An innermost line of None is any line.
    """
    truth = [tuple(place) for place in truth]
    found = Counter()
    for stack in stacks:
        own = places(stack, runtime)
        functions = [place[0] for place in own]
        if truth[0][0] in functions:
            own = own[functions.index(truth[0][0]) :]
            if truth[0][2] is None:
                own[0] = (*own[0][:2], None)
            found[(*own, *{"[truncated]"}.intersection(names(stack)))] += 1
    assert set(found) == {tuple(truth)}, f"wanted {truth}, found {found.most_common(5)}"
    assert found[tuple(truth)] >= at_least, found
