"""JavaScript frames, against V8's own account of the same stack and against the source."""

import functools
import json
import re
from collections import Counter
from pathlib import Path

import pytest

from support.harness import (
    ROOT,
    TRACECTL,
    need,
    needs_root,
    record,
    report,
    run,
    running,
    tracectl,
    unsanitized,
    wait_until,
)
from support.runtimes import assert_stacks_match, frames_of, names, places, share_whole, versions

pytestmark = needs_root
every_node = pytest.mark.parametrize("node", versions("node", "node"))

SCENES = ROOT / "tests/workloads/node_scenes.js"
HOT_LINE = 1 + SCENES.read_text().split("// HOT")[0].count("\n")
TSC = Path("/usr/share/nodejs/typescript/lib/tsc.js")
# What keeps code in each of V8's tiers, beside the scene's own requests.
TIERS = {
    "ignition": ["--no-sparkplug", "--no-opt"],
    "sparkplug": ["--sparkplug", "--no-opt"],
    "maglev": ["--maglev", "--no-opt"],
    "turbofan": [],
}


@functools.cache
def has_maglev(node):
    return run(node, "-p", "process.config.variables.v8_enable_maglev").stdout == "1\n"


def scene(node, name, tier=None, flags=()):
    if tier == "maglev" and not has_maglev(node):
        pytest.skip("this Node was built without Maglev")
    if tier:
        others = ["--no-maglev"] if tier != "maglev" and has_maglev(node) else []
        flags = [*TIERS[tier], *others, *flags]
    return [node, "--allow-natives-syntax", *flags, SCENES, name, tier or ""]


def said(output):
    """A scene's lines, among those of V8's own tracing."""
    return [json.loads(line) for line in re.findall(r"(?:\[\[.*\]\]|true|false)$", output, re.M)]


def truth_of(account, stacks):
    """The account as places() would give it.

    V8 makes up names for Node's functions that have none of their own, from what they are assigned
    to or how they are called. For those, either is right.
    """
    seen = {place for stack in stacks for place in places(stack, "v8")}
    truth = []
    for name, file, line in account:
        place = (Path(file or "").name, line)
        made_up = (file or "").startswith("node:") and ("(anonymous)", *place) in seen
        truth.append(("(anonymous)" if made_up or not name else name, *place))
    return truth


def within(function, stacks):
    return [stack for stack in stacks if function in names(stack)]


@every_node
@pytest.mark.parametrize("tier", TIERS)
def test_samples_and_waits_in_each_tier(tmp_path, node, tier):
    trace = tmp_path / "t.trc"
    tracing = {"maglev": ["--trace-maglev-inlining"], "turbofan": ["--trace-turbo-inlining"]}
    output = record(trace, "--", *scene(node, "tier", tier, tracing.get(tier, []))).stdout
    in_tier, account = said(output)
    assert in_tier
    if tier in tracing:
        assert re.search(r"(?i)(?<!cannot )inlin(ing|e).*SharedFunctionInfo total", output), output

    waits = within("nap", frames_of(trace, "wait"))
    truth = truth_of(account, waits)
    assert [place[0] for place in truth[:5]] == ["leaf", "größe", "total", "Cart", "outer"]
    assert_stacks_match(waits, "v8", truth, at_least=5)

    hot = [s for s in within("drive", frames_of(trace, "sample")) if names(s)[0] == "leaf"]
    assert_stacks_match(hot, "v8", [(*truth[0][:2], None), *truth[1:]], at_least=100)
    lines = Counter(stack[0]["line"] for stack in hot)
    # Before Node 25, Maglev notes only where its calls are.
    lineless = tier == "maglev" and run(node, "--version").stdout < "v25"
    assert lines[HOT_LINE] + lineless * lines[None] > 0.95 * len(hot), lines
    assert all("node::Start" in " ".join(names(stack)) for stack in hot)

    top = report(trace, "flat")["rows"][0]
    assert (top["function"], top["runtime"]) == ("leaf", "v8")


@every_node
@pytest.mark.parametrize("tier", TIERS)
def test_a_thread_that_sleeps_throughout(tmp_path, node, tier):
    trace = tmp_path / "t.trc"
    with running(*scene(node, "asleep", tier)) as process:
        account = json.loads(process.stdout.readline())
        process.stdout.readline()
        wait_until(
            lambda: Path(f"/proc/{process.pid}/syscall").read_text().split()[1:2] == ["0x0"],
            "the read of standard input",
        )
        record(trace, "-p", process.pid, "-d", "100ms")
    stacks = frames_of(trace, "wait", "--tid", process.pid)
    assert_stacks_match(stacks, "v8", truth_of(account, stacks))
    assert all("readSync" in names(stack) for stack in stacks)


@every_node
@pytest.mark.parametrize("tier", ["maglev", "turbofan"])
def test_code_that_was_given_up_on_the_stack(tmp_path, node, tier):
    trace = tmp_path / "t.trc"
    [account] = said(record(trace, "--", *scene(node, "abandoned", tier)).stdout)
    waits = within("nap", frames_of(trace, "wait"))
    assert_stacks_match(waits, "v8", truth_of(account[1:], waits), at_least=5)


@every_node
def test_a_worker_has_its_own_stack(tmp_path, node):
    trace = tmp_path / "t.trc"
    account = said(record(trace, "--", *scene(node, "worker", "ignition")).stdout)[-1]
    waits = within("nap", frames_of(trace, "wait"))
    assert_stacks_match(waits, "v8", truth_of(account, waits), at_least=5)
    assert not within("leaf", within("inMain", frames_of(trace, "sample")))


@every_node
def test_webassembly_and_regular_expressions_keep_their_callers(tmp_path, node):
    trace = tmp_path / "t.trc"
    record(trace, "-e", "cpu", "--", *scene(node, "foreign"))
    stacks = frames_of(trace, "sample")
    wasm = [names(stack) for stack in stacks if names(stack)[0] == "(WebAssembly)"]
    assert len(wasm) > 50
    # Newer versions have a frame for the exported function, whose name is its number.
    assert {tuple(n for n in stack if n != "0")[1:3] for stack in wasm} == {("callsWasm", "forCpu")}
    matching = within("callsRegExp", stacks)
    assert len(matching) > 50
    assert share_whole(matching) > 0.95


@every_node
def test_code_that_is_made_from_a_string(trace, node):
    truths = said(record(trace, "-e", "cpu", "--", *scene(node, "evaluated")).stdout)
    frames = [frame for stack in frames_of(trace, "sample") for frame in stack]
    assert len(truths) == 2
    for [(name, file, line)] in truths:
        found = Counter((f["file"], f["line"]) for f in frames if f["function"] == name)
        assert found[file, line] > 50, found


def churn(node):
    flags = ["--expose-gc", "--compact-on-every-full-gc", "--no-compilation-cache"]
    return scene(node, "churn", flags=flags)


def assert_each_script_has_its_own_places(trace):
    scripts = []
    for stack in frames_of(trace, "sample"):
        found = places(stack, "v8")
        own = [i for i, place in enumerate(found) if place[1].startswith("script")]
        if not own:
            continue
        found = found[: own[-1] + 1]
        n = int(found[-1][1].removeprefix("script").removesuffix(".js"))
        lines = {f"in{n}": n % 7 + 1, f"out{n}": n % 7 + 2, "(anonymous)": n % 7 + 3}
        assert [place[0] for place in found] == [
            name for name in lines if any(name == place[0] for place in found)
        ], found
        for name, file, line in found:
            assert file == f"script{n}.js", found
            assert line in (None, lines[name]) or (name, line) == ("(anonymous)", 1), found
        scripts.append(n)
    assert scripts == sorted(scripts)
    assert len(set(scripts)) > 30


@every_node
def test_a_reused_address_never_has_the_old_name(trace, node):
    record(trace, "-e", "cpu", "--", *churn(node))
    assert_each_script_has_its_own_places(trace)


@every_node
@unsanitized("the leak check cannot run under strace")
def test_objects_that_move_between_two_reads(tmp_path, trace, node):
    """strace holds the writer up at some of its reads, as a busy machine would."""
    need("strace")
    delays = ["-e", "trace=pread64", "-e", "inject=pread64:delay_enter=30ms:when=50+61"]
    strace = ["strace", "-f", "--seccomp-bpf", "-o", log := tmp_path / "strace.log", *delays]
    run(*strace, TRACECTL, "record", "-o", trace, "-e", "cpu", "--", *churn(node))
    assert log.read_text().count("(DELAYED)") > 10
    assert_each_script_has_its_own_places(trace)


@every_node
def test_the_collectors_pauses(tmp_path, node):
    trace = tmp_path / "t.trc"
    command = scene(node, "collections", flags=["--expose-gc", "--single-threaded-gc"])
    [[[used_us]]] = said(record(trace, "--", *command).stdout)
    marked = within("[garbage collection]", within("tidy", frames_of(trace, "sample")))
    assert len(marked) == pytest.approx(used_us / 1000, rel=0.2)
    findings = json.loads(tracectl("report", "--json", "-i", trace).stdout)["findings"]
    [finding] = [finding for finding in findings if finding["kind"] == "gc"]
    assert "tidy" in finding["text"]
    assert finding["impact_ns"] == pytest.approx(used_us * 1000, rel=0.3)


@every_node
def test_the_collectors_helper_threads_count_towards_its_cost(trace, node):
    [[[used_us]]] = said(
        record(trace, "--", *scene(node, "collections", flags=["--expose-gc"])).stdout
    )
    [finding] = [f for f in report(trace, "summary")["findings"] if f["kind"] == "gc"]
    assert "tidy" in finding["text"] and "more in the background" in finding["text"]
    assert finding["impact_ns"] == pytest.approx(used_us * 1000, rel=0.3)


@every_node
def test_pauses_of_a_process_that_already_runs(tmp_path, node):
    """V8 may have mapped its built-in functions again, below its own file."""
    trace = tmp_path / "t.trc"
    with running(node, "--expose-gc", "-e", "console.log(); for (;;) gc()") as process:
        process.stdout.readline()
        record(trace, "-e", "cpu", "-p", process.pid, "-d", "500ms")
    stacks = within("v8::internal::Heap::CollectGarbage", frames_of(trace, "sample"))
    assert stacks
    assert within("[garbage collection]", stacks) == stacks


@every_node
def test_a_module_has_its_path(tmp_path, node):
    """Its lines end with CR LF, and its text needs two bytes a character."""
    trace, module = tmp_path / "t.trc", tmp_path / "a b€.mjs"
    lines = [
        "// €",
        "async function 待つ() {",
        "  await null;",
        "  for (let i = 0; i < 15; i++) Atomics.wait(cell, 0, 0, 30);",
        "}",
        "const cell = new Int32Array(new SharedArrayBuffer(4));",
        "await 待つ();",
    ]
    module.write_bytes("\r\n".join(lines).encode())
    record(trace, "--", node, module)
    found = {
        (frame["file"], frame["line"])
        for stack in frames_of(trace, "wait")
        for frame in stack
        if frame["function"] == "待つ"
    }
    assert found == {(str(module), 4)}


def extents(path):
    """The lines of each function that tsc.js declares, by its indentation."""
    found, open_ones = {}, []
    for number, text in enumerate(path.read_text().split("\n"), 1):
        indent = len(text) - len(text.lstrip())
        if open_ones and text.strip().startswith("}") and indent == open_ones[-1][0]:
            _, name, first = open_ones.pop()
            found.setdefault(name, []).append(range(first, number + 1))
        elif match := re.match(r" *function (\w+)\(.*\{$", text):
            open_ones.append((indent, match[1], number))
    return found


@every_node
def test_the_typescript_compiler(tmp_path, node):
    if not TSC.exists():
        pytest.skip("node-typescript is not installed")
    trace, source = tmp_path / "t.trc", tmp_path / "a.ts"
    source.write_text("export const next = (x: number[]) => x.map(y => y + 1);")
    # On a fast machine it takes under 200 ms.
    options = "-e", "cpu", "-F", 2000
    record(trace, *options, "--", node, TSC, "--lib", "es2017", source, cwd=tmp_path)
    stacks = within("executeCommandLine", frames_of(trace, "sample"))
    assert len(stacks) > 200
    # How far the writer is behind decides the rest: tests/bench has the figure.
    assert share_whole(stacks) > 0.9
    declared, text = extents(TSC), TSC.read_text().split("\n")
    lines = {p for stack in stacks for p in places(stack, "v8") if p[1] == TSC.name and p[2]}
    assert len(lines) > 300
    wrong = [
        (name, line)
        for name, _, line in lines
        if name in declared and not any(line in extent for extent in declared[name])
        # A function expression may have taken the same name.
        and not any(re.search(rf"\b{name}(:| =) function|function {name}\(.*}}", t) for t in text)
    ]
    assert not wrong


def test_an_unknown_version_gets_native_frames_and_one_line(tmp_path):
    """A program that exports what Node does, with a version from the future."""
    source, program, trace = tmp_path / "a.c", tmp_path / "future", tmp_path / "t.trc"
    source.write_text(
        """#include <time.h>
        int v8dbg_type_JSFunction__JS_FUNCTION_TYPE = 2066;
        int _ZN2v88internal7Version6major_E = 99, _ZN2v88internal7Version6minor_E = 1;
        int main(void) { while (clock() < CLOCKS_PER_SEC / 3); }"""
    )
    run("gcc", "-rdynamic", source, "-o", program)
    assert record(trace, "-e", "cpu", "--", program).stderr.count("V8 99.1 is not known") == 1
    stacks = frames_of(trace, "sample")
    assert len(within("main", stacks)) > 100
    assert not any(places(stack, "v8") for stack in stacks)
