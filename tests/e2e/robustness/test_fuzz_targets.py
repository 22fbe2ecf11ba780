"""Each fuzz target, built without libFuzzer, passes its own checks on its seeds,
and on the inputs in tests/fuzz/found, each of which once failed.

The seeds of rings include a program's own text where the trace has the id of a string.
"""

import os
import re
import sys

import pytest

from support.harness import BUILD, ROOT, need, run

TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in ROOT.glob("tests/fuzz/fuzz_*.c"))


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    need("zstd", "perf", "objcopy")
    directory = tmp_path_factory.mktemp("seeds")
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), "TRACER_SANITIZER": ""}
    run(sys.executable, ROOT / "tests/fuzz/seeds.py", directory, env=environment)
    return directory


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_pass(seeds, name):
    inputs = [*sorted((seeds / name).iterdir()), *ROOT.glob(f"tests/fuzz/found/{name}-*")]
    done = run(BUILD / f"tests/fuzz/fuzz_{name}", *inputs, errors="replace")
    assert done.stderr.count("replaying ") == len(inputs) >= 3
    # A command line that tracectl no longer takes would test nothing.
    if name in ("trace", "events"):
        assert not re.search("no option|no view|takes one of", done.stderr)
    # The runtime's reader has named frames in the seed, as it did in the program.
    if name == "runtimes":
        counts = re.findall(r"^(\w+): (\d+) named", done.stderr, re.M)
        assert {runtime for runtime, count in counts if int(count)} == set(dict(counts))
