"""Whole stacks of Go's compiler, as it builds a part of the standard library."""

import os

from figures import Figure
from support.harness import dump, record
from support.runtimes import frames_of, share_whole


def measure(directory):
    trace = directory / "go.trc"
    env = {**os.environ, "CGO_ENABLED": "0", "GOCACHE": str(directory / "cache")}
    record(trace, "-e", "cpu", "--", "go", "build", "-a", "regexp", env=env)
    stacks = frames_of(trace, "sample", "--comm", "compile")
    whole = 100 * share_whole(stacks)
    yield Figure(f"Go's compiler: whole stacks, of {len(stacks)}", "%", whole, at_least=99)
    named = [e["goroutine"] for e in dump(trace, "--kind", "sample", "--comm", "compile")]
    yield Figure("samples with a goroutine", "%", 100 * sum(map(bool, named)) / len(named))
