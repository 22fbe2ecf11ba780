"""Code that a program names in a perf map or a jitdump, and text that it has moved."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from support.harness import need, needs_root, record, run, workload
from support.runtimes import frames_of, names

pytestmark = needs_root


def generated_frames(tmp_path, scene):
    """The letter of the function that the generated code called, and that code's frame."""
    trace = tmp_path / "t.trc"
    done = record(trace, "-e", "cpu", "--", workload("jit_writer"), scene, tmp_path)
    for path in set(done.stdout.split()):
        os.unlink(path)
    found = []
    for stack in frames_of(trace, "sample"):
        for i, name in enumerate(names(stack)):
            if name.startswith("burn_"):
                assert "main" in names(stack), names(stack)
                found.append((name[-1], stack[i + 1]))
    assert len(found) > 200
    return found


def verdicts(found):
    """How many frames had the right name, and how many none. Any other name fails."""
    seen = Counter((letter, frame["function"]) for letter, frame in found)
    assert all(name in (f"code_{letter}", "[unknown]") for letter, name in seen), seen
    return Counter(letter for letter, frame in found if frame["function"] != "[unknown]")


@pytest.mark.parametrize("scene", ["reused", "rewritten"])
def test_a_reused_address_has_the_name_of_its_time(tmp_path, scene):
    """Each runs for 150 ms. A line's time is known to a tick of the kernel's clock."""
    named = verdicts(generated_frames(tmp_path, scene))
    assert all(named[letter] > 100 for letter in "abc"), named


def test_a_name_in_doubt_is_not_given(tmp_path):
    verdicts(generated_frames(tmp_path, "flickering"))


def test_lines_that_are_written_late_are_used(tmp_path):
    found = generated_frames(tmp_path, "late")
    assert verdicts(found).total() == len(found)


def test_a_jitdump_gives_exact_times_moves_and_lines(tmp_path):
    seen = Counter(
        (letter, frame["function"], frame["line"] and frame["file"], frame["line"])
        for letter, frame in generated_frames(tmp_path, "dump")
    )
    assert set(seen) == {
        ("a", "code_a", "source.x", 10),
        ("b", "code_b", "source.x", 11),
        ("c", "code_c", None, None),
    }, seen


def disguised_node(directory):
    """A command that runs a copy of Node in which V8 is not recognised."""
    need("node")
    node = Path(shutil.which("node"))
    library = re.search(r"/\S*libnode\S*", run("ldd", node).stdout)
    original = Path(library[0]) if library else node
    copy = directory / original.name
    copy.write_bytes(original.read_bytes().replace(b"v8dbg_type_JSF", b"xxxxx_type_JSF"))
    copy.chmod(0o755)
    return ["env", f"LD_LIBRARY_PATH={directory}", node if library else copy]


def test_a_jitdump_that_v8_wrote(tmp_path):
    trace, script = tmp_path / "t.trc", tmp_path / "a.js"
    script.write_text(
        """function hot(n) {
          let s = 0;
          for (let i = 0; i < n; i++) s = (s * 31 + i) % 65521;
          return s;
        }
        for (let i = 0; i < 300; i++) hot(1e5);
        // V8 writes its dump 2 MiB at a time.
        const dump = `jit-${process.pid}.dump`, size = () => require("fs").statSync(dump).size;
        for (let before = size(), i = 0; size() == before; i++)
          RegExp("(a|bc)*d".repeat(50) + i).test("a".repeat(2000));
        const start = process.cpuUsage();
        while (process.cpuUsage(start).user < 300000) hot(1e5);"""
    )
    command = [*disguised_node(tmp_path), "--perf-prof", "--no-turbo-inlining", script]
    record(trace, "-e", "cpu", "--", *command, cwd=tmp_path)
    hot = [stack[0] for stack in frames_of(trace, "sample") if ":*hot" in names(stack)[0]]
    # Those from before the dump was written have no line. Node 20 garbles the file's name.
    lines = Counter(frame["line"] for frame in hot if frame["line"])
    assert lines[3] > 0.95 * lines.total() > 100, lines


@pytest.mark.parametrize("how_much", ["all", "one"])
def test_text_on_anonymous_pages_keeps_its_names(tmp_path, how_much):
    trace = tmp_path / "t.trc"
    done = record(trace, "-e", "cpu", "--", workload("moved_text"), how_much)
    stacks = frames_of(trace, "sample")
    hot = [stack for stack in stacks if names(stack)[:3] == ["moved_leaf", "moved_outer", "main"]]
    assert len(hot) > 0.8 * len(stacks) > 100, Counter(tuple(names(s)) for s in stacks)
    assert all(stack[0]["file"].endswith("moved_text.c") for stack in hot)
    assert "generated code" not in done.stderr
