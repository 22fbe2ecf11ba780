"""Stacks are whole and right, by what the workloads' sources say that they must be."""

import os
import re
from pathlib import Path

import pytest
from support.harness import (
    need,
    needs_root,
    record,
    recording,
    report,
    rows_by,
    run,
    running,
    tell,
    tracectl,
    workload,
)
from support.stack_checks import (
    SAMPLING,
    WITH_LINES,
    WITH_SYMBOLS,
    assert_callers,
    assert_mostly,
    build,
    commonest,
    profile,
    profile_each,
    stacks_in,
)

pytestmark = needs_root
SHAPES = workload("stack_shapes")


HARD_SHAPES = {
    "large_frame": ("burn", ["shape_large_frame", "main", "_start"]),
    "realigned": ("burn", ["shape_realigned", "main", "_start"]),
    "signal": ("burn", ["handler", "raise", "interrupted", "shape_signal", "main"]),
    "alternate_stack": ("burn", ["handler", "interrupted", "shape_alternate_stack", "main"]),
    "entries": ("tiny", ["shape_entries", "main", "_start"]),
    "vdso": ("clock_gettime", ["shape_vdso", "main", "_start"]),
    "kernel": ("vfs_read", ["ksys_read", "read", "shape_kernel", "main"]),
    "fiber": ("burn", []),
}


@pytest.fixture(scope="module")
def hard_shapes(tmp_path_factory):
    commands = {shape: [SHAPES, shape, 60] for shape in HARD_SHAPES}
    return profile_each(tmp_path_factory.mktemp("shapes"), commands)


@pytest.mark.parametrize("shape", HARD_SHAPES)
def test_hard_shapes(hard_shapes, shape):
    stacks, (function, callers) = hard_shapes[shape], HARD_SHAPES[shape]
    assert_callers([stack for stack in stacks if "dl_main" not in stack], function, callers)
    assert sum("[truncated]" in stack for stack in stacks) <= 1, commonest(stacks)


def test_a_sample_inside_sigreturn_is_whole_or_marked(tmp_path):
    stacks = profile(tmp_path, SHAPES, "signal_storm", 2000, options=["-F", 20000])
    returning = [stack for stack in stacks if any("rt_sigreturn" in name for name in stack)]
    cut = [stack for stack in returning if stack[-1] == "[truncated]"]
    whole = [stack for stack in returning if stack[-1] != "[truncated]"]
    assert all("shape_signal_storm" in stack for stack in whole), commonest(whole)
    assert len(whole) >= 100 and len(cut) <= len(returning) / 20, commonest(cut)


def test_the_handler_of_a_call_to_address_0_is_marked_as_cut(tmp_path):
    stacks = [s for s in profile(tmp_path, SHAPES, "null_call", 40) if "crash_handler" in s]
    assert stacks and all(stack[-1] == "[truncated]" for stack in stacks), commonest(stacks)


def test_recursion_has_every_level(tmp_path):
    stacks = profile(tmp_path, SHAPES, "recursion", 80, 1500, 200, options=["-F", 999])
    assert_callers(stacks, "burn", ["shape_recursion", "main"])
    assert {stack.count("recurse") for stack in stacks if "burn" in stack} == {1500}
    assert all(
        row["self"] <= row["cumul"] <= len(stacks)
        for row in rows_by("function", tmp_path / "trace.trc", "flat").values()
    )


@pytest.mark.parametrize(
    "shape, options, why",
    [((200, 1024), ["--stack-size", "16K"], "--stack-size"), ((9000, 1), [], "too many frames")],
)
def test_a_cut_is_marked_and_explained(tmp_path, shape, options, why):
    stacks = profile(tmp_path, SHAPES, "recursion", 40, *shape, options=["-F", 500, *options])
    burning = [stack for stack in stacks if "burn" in stack]
    assert burning and all(stack[-2:] == ["recurse", "[truncated]"] for stack in burning)
    assert why in tracectl("report", "-i", tmp_path / "trace.trc").stdout


def test_no_stacks_keeps_the_leaf(tmp_path):
    assert_mostly(
        [
            [*stack, "end"]
            for stack in profile(tmp_path, SHAPES, "entries", 40, options=["--no-stacks"])
        ],
        ["tiny", "end"],
        share=0.3,
    )


def test_shares_match_the_workload_and_perf(tmp_path):
    need("perf")
    data = tmp_path / "perf.data"
    perf = ["perf", "record", "-N", "-e", "cpu-clock", "-F", 9999, "--call-graph", "dwarf,512"]
    stacks = profile(tmp_path, SHAPES, "split", 800, options=["-F", 9999])
    run(*perf, "-o", data, "--", SHAPES, "split", 800)
    text = run("perf", "script", "-i", data, "-F", "ip,sym", "--no-inline", "--max-stack", 2).stdout
    truth = {"sixty": 60, "thirty": 30, "ten": 10}
    ours = {name: sum(name in stack for stack in stacks) for name in truth}
    theirs = {name: len(re.findall(rf" {name}$", text, re.M)) for name in truth}
    for name, share in truth.items():
        assert 100 * ours[name] / len(stacks) == pytest.approx(share, abs=2)
        assert ours[name] / sum(ours.values()) == pytest.approx(
            theirs[name] / sum(theirs.values()), abs=0.03
        )


NO_TABLES = ["-fno-asynchronous-unwind-tables"]


TABLE_FLAGS = {
    "debug_frame": [*NO_TABLES, "-g"],
    "frame_pointer": [*NO_TABLES, "-fno-omit-frame-pointer"],
    "32-bit": ["-m32", "-g"],
    "nothing": NO_TABLES,
}


@pytest.fixture(scope="module")
def by_table(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")
    commands = {name: [build(directory / name, *flags), 40] for name, flags in TABLE_FLAGS.items()}
    return profile_each(directory, commands)


@pytest.mark.parametrize(
    "source, expected",
    [("debug_frame", WITH_LINES), ("frame_pointer", WITH_SYMBOLS), ("32-bit", WITH_LINES)],
)
def test_other_sources_of_callers(by_table, source, expected):
    assert_mostly(by_table[source], expected)


def test_code_without_any_is_cut_not_guessed(by_table):
    stacks = by_table["nothing"]
    in_leaf = [stack for stack in stacks if stack[0] == "leaf"]
    assert len(in_leaf) > 20
    assert all(stack == ["leaf", "outer", "[truncated]"] for stack in in_leaf), in_leaf[0]


def test_short_processes(tmp_path):
    programs = [build(tmp_path / f"short{i}", f"-DLEAF=leaf{i}") for i in range(3)]
    script = "; ".join(f"{program} 10" for program in programs)
    stacks = profile(tmp_path, "sh", "-c", script, options=["-F", 8000])
    for i in range(3):
        assert_callers(stacks, f"leaf{i}", ["outer", "main", "_start"])


def test_exec(tmp_path):
    stacks = profile(tmp_path, SHAPES, "exec", 40, workload("stack_chain"), 40)
    assert_callers(stacks, "burn", ["shape_exec", "main"])
    assert_callers(stacks, "leaf", ["outer", "main"])


def test_libraries_that_take_turns_at_one_address(tmp_path):
    names = ["first", "second"]
    libraries = [build(tmp_path / f"{n}.so", "-shared", "-fPIC", f"-DLEAF={n}") for n in names]
    stacks = profile(tmp_path, SHAPES, "libraries", 40, *libraries, libraries[0])
    leaves = [stack[0] for stack in stacks if stack[0] in names]
    turns = [name for i, name in enumerate(leaves) if not i or leaves[i - 1] != name]
    assert turns == ["first", "second", "first"]
    assert_callers(stacks, "second", ["outer", "shape_libraries", "main"])


def test_after_the_main_thread_has_exited(tmp_path):
    library = build(tmp_path / "late.so", "-shared", "-fPIC")
    program = tmp_path / "shapes"
    run("cp", SHAPES, program)
    with running(program, "main_exits", 50, library) as target:
        assert target.stdout.readline() == "ready\n"
        program.unlink()
        with recording(tmp_path / "t.trc", *SAMPLING, "-p", target.pid):
            assert tell(target) == "done"
    stacks = stacks_in(tmp_path / "t.trc")
    assert_callers(stacks, "burn", ["survivor"])
    assert_callers(stacks, "leaf", ["outer", "survivor"])


def test_a_reused_pid(tmp_path):
    need("unshare")
    programs = [build(tmp_path / n, "-no-pie", f"-DLEAF={n}") for n in ("former", "latter")]
    # In a pid namespace of its own, with the recorder, where that pid is free.
    script = "; ".join(f"{workload('with_pid')} 500 {program} 40" for program in programs)
    trace = tmp_path / "t.trc"
    run(
        *["unshare", "--pid", "--fork", "--mount-proc", SHAPES.parents[2] / "tracectl", "record"],
        *[*SAMPLING, "-o", trace, "--", "sh", "-c", script],
    )
    stacks = stacks_in(trace, "--pid", 500)
    for program in programs:
        assert_callers(stacks, program.name, ["outer", "main"])


def test_generated_code_is_named_by_its_perf_map(tmp_path):
    trace, name = tmp_path / "t.trc", "LazyCompile:*hot app.js:1"
    done = record(trace, *SAMPLING, "--", SHAPES, "generated", 50, name)
    os.unlink(done.stdout.strip())
    assert_callers(stacks_in(trace), "burn", [name, "shape_generated", "main"])


def test_node(tmp_path):
    need("node")
    script = """
        function jsInner(n) { let s = 0; for (let i = 0; i < n; i++) s += i % 7; return s; }
        function jsOuter() { while (process.cpuUsage().user < 500000) jsInner(1e6); }
        jsOuter(); console.log(process.pid);"""
    trace = tmp_path / "t.trc"
    node = ["node", "--perf-basic-prof", "--no-turbo-inlining", "-e", script]
    pid = record(trace, "-e", "cpu", "--", *node, cwd=tmp_path).stdout.strip()
    Path(f"/tmp/perf-{pid}.map").unlink()
    hot = [stack for stack in stacks_in(trace) if "jsInner" in stack[0]]
    assert len(hot) > 50
    whole = [stack for stack in hot if "[truncated]" not in stack and len(stack) > 10]
    assert len(whole) > 0.95 * len(hot), commonest(hot)


GO_SOURCE = """package main
import "time"
var sink int
//go:noinline
func leaf() { for i := 0; i < 100000; i++ { sink += i } }
//go:noinline
func descend(n int) { if n > 0 { descend(n - 1) } else { leaf() } }
func main() {
    for start, i := time.Now(), 0; i < 3000 || time.Since(start) < time.Second/10; i++ {
        descend(2000)
    }
}
"""


GO_BUILDS = {
    "whole": [],
    "stripped": ["-ldflags=-s -w"],
    "by_bfd": ["-buildmode=pie", "-ldflags=-s -w -linkmode=external"],
    "by_lld": ["-buildmode=pie", "-ldflags=-s -w -linkmode=external -extldflags=-fuse-ld=lld"],
}


@pytest.mark.parametrize("how", GO_BUILDS)
def test_go(tmp_path, tmp_path_factory, how):
    need("go", *["ld.lld"] * (how == "by_lld"))
    (tmp_path / "main.go").write_text(GO_SOURCE)
    cache = tmp_path_factory.getbasetemp() / "go-cache"
    env = {**os.environ, "GOCACHE": str(cache), "GOPROXY": "off", "CC": "gcc"}
    env["CGO_ENABLED"] = str(int(how.startswith("by_")))
    run("go", "build", *GO_BUILDS[how], "-o", "main", "main.go", cwd=tmp_path, env=env)
    stacks = profile(tmp_path, tmp_path / "main", options=["-F", 999])
    assert_mostly(stacks, ["main.leaf", *["main.descend"] * 2001, "main.main"], share=0.3)
    rows = report(tmp_path / "trace.trc", "histogram", "main.leaf")["rows"]
    assert {(Path(row["file"]).name, row["line"]) for row in rows} == {("main.go", 5)}


# Laid out as runtime/symtab.go of Go 1.26 has it, since Debian 12's Go is older.
GO_1_26_SOURCE = """
    .section .note.GNU-stack
    .text
    .globl main
main: .cfi_startproc; mov $300000000, %eax
1:  dec %eax; jnz 1b; ret; .cfi_endproc
end:
    .section .gopclntab, "a"
header: .long 0xfffffff1; .byte 0, 0, 1, 8
    .quad 1, 0, 0  # Functions, files, and what used to be the text's address.
    .quad names - header, names - header, names - header, names - header, index - header
names: .asciz "main.written"
index: .long 0, record - index, end - main
record: .fill 11, 4, 0
    .section .go.module, "aw"
    .quad header; .fill 19, 8, 0
    .quad main, end, main, end  # minpc, maxpc, text, etext
"""


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_go_1_26(tmp_path, linker):
    need(f"ld.{linker}")
    (tmp_path / "go.s").write_text(GO_1_26_SOURCE)
    run("gcc", "-s", f"-fuse-ld={linker}", "go.s", "-o", "main", cwd=tmp_path)
    assert_mostly(profile(tmp_path, tmp_path / "main"), ["main.written"])


def test_debians_sqlite3_reaches_main(tmp_path):
    need("sqlite3")
    query = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 200000)
               select count(distinct hex(i * 7919)) from n"""
    stacks = profile(tmp_path, "sqlite3", ":memory:", query)
    assert_callers(stacks, "sqlite3_step", ["__libc_start_main"])
    assert sum("[truncated]" in stack for stack in stacks) <= 0.01 * len(stacks)
