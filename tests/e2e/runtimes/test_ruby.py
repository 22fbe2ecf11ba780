"""Ruby's frames, against `caller`."""

import re
import types
from collections import Counter
from pathlib import Path

import pytest

from support.harness import ROOT, needs_root, record, run
from support.runtimes import frames_of, names, places, share_whole, versions
from support.scenes import (
    assert_refused,
    assert_spins_as,
    callers_of,
    in_generated_code,
    objects_between,
    patched,
    play,
    record_asleep,
    spinning,
    with_function,
)

pytestmark = needs_root

SCENES = ROOT / "tests/workloads/ruby_scenes.rb"
ABOUT = r'puts RUBY_VERSION, File.read("/proc/self/maps")[/\S*libruby\S*/], $:'


@pytest.fixture(scope="module", params=versions("ruby", "ruby"))
def ruby(request):
    version, library, *folders = run(request.param, "--disable-gems", "-e", ABOUT).stdout.split()
    # A copy of the library would look for these beside itself.
    argv = [request.param, "--disable-gems", *(f"-I{folder}" for folder in folders)]
    return types.SimpleNamespace(argv=argv, version=version, library=Path(library))


@pytest.fixture(scope="module")
def played(ruby, tmp_path_factory):
    return play(tmp_path_factory.mktemp("ruby") / "trace.trc", *ruby.argv, SCENES, options=())


def without_class(name):
    return re.sub(r"[\w:]+[#.](?=\w+$)", "", name)


def comparable(ruby):
    """`caller` has classes from 3.4 on. The truths have only the workload's own methods."""

    def convert(own):
        return [
            (without_class(name) if ruby.version < "3.4" or name.endswith("#spin") else name, *rest)
            for name, *rest in own
            if not rest[0].startswith("<internal:") and rest[0] != "state.rb"
        ]

    return convert


def assert_all_are(stacks, ruby, truth):
    found = {tuple(comparable(ruby)(places(stack, "ruby"))) for stack in stacks}
    assert found == {tuple(comparable(ruby)(truth))}
    assert share_whole(stacks) == 1


def test_samples(ruby, played):
    """Methods, blocks, closures, recursion, callbacks, a thread, a fiber and a fork."""
    truths = [truth for scene, truth in played.truths.items() if scene != "wait"]
    assert len(truths) == 19
    assert_spins_as(played.samples, "ruby", truths, comparable(ruby))
    assert share_whole(played.samples) >= 0.99
    assert "native frames" not in played.said


def test_names_have_their_class_from_3_3(ruby, played):
    wanted = {"Shop::Cart#total", "Shop::Cart.open", "block (2 levels) in Shop::Cart#blocks"}
    wanted |= {"Shop::Discount#discount", "Shop::Discount#either", "Shop::Discount.either"}
    if ruby.version < "3.3":
        wanted = set(map(without_class, wanted))
    assert wanted | {"nameless"} <= {name for stack in played.samples for name in names(stack)}


def assert_between(samples, inner, library, outer):
    stacks = with_function(spinning(samples), inner)
    assert stacks
    for stack in stacks:
        assert library in objects_between(stack, inner, outer), names(stack)


def test_a_library_stands_between_its_caller_and_its_callback(played):
    assert_between(played.samples, "to_json", "generator.so", "callback")
    assert_between(played.samples, "compare", "libc.so", "<main>")


def test_the_interpreter_is_hidden_unless_asked_for(played):
    def objects(stacks):
        return " ".join({f["object"] or "" for s in spinning(stacks) for f in s})

    assert "libruby" not in objects(played.samples)
    assert "libruby" in objects(frames_of(played.trace, "sample", "--native"))


def test_shares_of_lines(played):
    stacks = spinning(with_function(played.samples, "shares"))
    own = ([(without_class(name), line) for name, _, line in places(s, "ruby")] for s in stacks)
    lines = Counter(callers_of("spin", stack)[0][1] for stack in own)
    assert lines[played.truths["three quarters"][0][2]] / lines.total() == pytest.approx(0.75, 0.1)


def test_waits(ruby, played):
    stacks = with_function(frames_of(played.trace, "wait"), "nap")
    stacks = [stack for stack in stacks if re.search("poll|futex", " ".join(names(stack)))]
    assert_all_are(stacks, ruby, played.truths["wait"])


def test_threads_that_sleep_throughout(ruby, trace):
    truths = record_asleep(trace, *ruby.argv, SCENES, "asleep")
    assert len(truths) == 3
    for tid, truth in truths.items():
        assert_all_are(frames_of(trace, "wait", "--tid", tid), ruby, truth)


@pytest.mark.parametrize("compiler", ["yjit", "zjit"])
def test_compiled_code(ruby, trace, compiler):
    argv = [*ruby.argv, f"--{compiler}", f"--{compiler}-call-threshold=2"]
    if f"+{compiler.upper()}" not in run(*argv, "-v", status=None).stdout:
        pytest.skip(f"this build has no {compiler.upper()}")
    played = play(trace, *argv, SCENES, "jit")
    assert_spins_as(played.samples, "ruby", [played.truths["jit"]], comparable(ruby), whole=False)
    # While it compiles, its code is not executable, and the native frames end there.
    assert share_whole(spinning(played.samples)) > 0.9
    compiled = in_generated_code(spinning(frames_of(trace, "sample", "--native")))
    assert len(compiled) >= 20
    # It saves its line only for the few instructions in which it enters or leaves a function in C.
    lines = Counter(places(stack, "ruby")[0][2] for stack in compiled)
    source = SCENES.read_text().splitlines()
    assert all("clock_gettime" in source[line - 1] for line in lines if line), lines
    assert lines[None] > lines.total() / 2, "the line of the last call is stale"
    assert not in_generated_code(spinning(played.samples))


def test_a_stripped_build(ruby, trace, tmp_path):
    if ruby.version < "3.3":
        pytest.skip("before 3.3, all the symbols that matter are dynamic")
    run("strip", ruby.library, "-o", tmp_path / "libruby.so")
    argv = ["env", f"LD_PRELOAD={tmp_path}/libruby.so", *ruby.argv, "--yjit"]
    played = play(trace, *argv, SCENES, "callback", "fiber", "sorting", "jit")
    assert_spins_as(played.samples, "ruby", played.truths.values(), comparable(ruby), whole=False)
    assert_between(played.samples, "to_json", "generator.so", "callback")
    assert_between(played.samples, "compare", "libc.so", "<main>")


def test_too_deep_a_stack_is_cut(ruby, trace):
    stacks = spinning(play(trace, *ruby.argv, SCENES, "abyss").samples)
    assert stacks and share_whole(stacks) == 0
    callers = {name for stack in stacks for name, _, _ in comparable(ruby)(places(stack, "ruby"))}
    assert set(map(without_class, callers)) == {"spin", "abyss"}


def test_a_short_script(ruby, trace):
    clock = "Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)"
    record(trace, "-e", "cpu", "--", *ruby.argv, "-e", f"loop do\n exit! 0 if {clock} > 0.3\nend")
    stacks = with_function(frames_of(trace, "sample"), "clock_gettime")
    found = Counter(tuple(comparable(ruby)(places(stack, "ruby"))) for stack in stacks)
    assert found[("block in <main>", "-e", 2), ("<main>", "-e", 1)] >= 20, found


def test_an_unknown_version(ruby, trace, tmp_path):
    old, new = (f"{version}\0".encode() for version in (ruby.version, "9" + ruby.version[1:]))
    copy = patched(ruby.library, tmp_path / "libruby.so", old, new)
    played = play(trace, "env", f"LD_PRELOAD={copy}", *ruby.argv, SCENES, "thread")
    assert_refused(played, "ruby", f"is Ruby 9{ruby.version[1:]},")
