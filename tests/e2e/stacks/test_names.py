"""Names come from the right file, wherever it is, or not at all."""

import contextlib
import functools
import http.server
import os
import random
import shutil
import socket
import threading
from pathlib import Path

import pytest
from support.harness import (
    TRACECTL,
    dump,
    need,
    needs_root,
    recording,
    report,
    run,
    running,
    tell,
    tracectl,
    workload,
)
from support.stack_checks import (
    CHAIN,
    SAMPLING,
    WITH_LINES,
    WITH_SYMBOLS,
    assert_callers,
    assert_mostly,
    build,
    build_id,
    profile,
    profile_each,
    stacks_in,
)

pytestmark = needs_root
NAMELESS = ["[unknown]"] * 3
NO_ID = "-Wl,--build-id=none"


def split_debug(program, debug):
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug)
    run("strip", program)
    return debug


def by_build_id(directory, program):
    identity = build_id(program)
    return directory / ".build-id" / identity[:2] / f"{identity[2:]}.debug"


def profile_attached(directory, *command, before=lambda: None):
    """Starts stack_chain by this command, calls `before`, and only then attaches."""
    with running(*command, 60, "wait") as target:
        assert target.stdout.readline() == "ready\n"
        before()
        with recording(directory / "trace.trc", *SAMPLING, "-p", target.pid):
            assert tell(target) == "done"
    return stacks_in(directory / "trace.trc")


LINKERS = ["bfd", "gold", "lld", "mold"]
LAYOUTS = {"pie": ["-pie"], "fixed": ["-no-pie", NO_ID], "static": ["-static"]}


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    """The stacks of each linker's programs: one for each layout, and one that stays in a stub."""
    directory = tmp_path_factory.mktemp("linked")
    chain, shapes = build(directory / "chain.o", "-g", "-c"), directory / "shapes.o"
    run("gcc", "-O1", "-D_GNU_SOURCE", "-c", CHAIN.with_name("stack_shapes.c"), "-o", shapes)
    commands = {}

    def link(linker, name, inputs, *args):
        program = directory / f"{name}-{linker}"
        run("gcc", f"-fuse-ld={linker}", *inputs, "-o", program)
        commands[linker, name] = [program, *args, 30]

    for linker in LINKERS:
        if shutil.which(f"ld.{linker}"):
            link(linker, "stub", [shapes], "plt")
            for layout, flags in LAYOUTS.items():
                link(linker, layout, [chain, *flags])
    return profile_each(directory, commands)


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(linked, linker, layout):
    need(f"ld.{linker}")
    assert_mostly(linked[linker, layout], WITH_LINES)


@pytest.mark.parametrize("linker", LINKERS)
def test_stubs(linked, linker):
    need(f"ld.{linker}")
    assert_mostly(linked[linker, "stub"], ["labs@plt", "shape_plt", "main"])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_lines_agree_with_addr2line(tmp_path, compiler):
    program = build(tmp_path / "chain", "-g", compiler=compiler)
    assert_mostly(profile(tmp_path, program, 60), WITH_LINES)
    rows = report(tmp_path / "trace.trc", "histogram", "leaf")["rows"]
    assert rows
    for row in rows:
        place = run("addr2line", "-e", program, row["address"]).stdout.split()[0]
        assert f"{row['file']}:{row['line']}" == place


@pytest.mark.parametrize("size, line", [(10, 2), (4000, None)], ids=["short", "long"])
def test_a_discarded_function_lends_no_lines(tmp_path, size, line):
    """The linker moves its lines to address 0, from where a long one's reach the code that runs."""
    source = "volatile long sink;\nint main() { while (++sink < 100000000); }\nvoid unused() {\n"
    (tmp_path / "a.c").write_text(source + 'asm("nop; nop; nop");\n' * size + "}\n")
    run("gcc", "-O1", "-g", "-ffunction-sections", "-Wl,--gc-sections", "a.c", cwd=tmp_path)
    profile(tmp_path, tmp_path / "a.out")
    rows = report(tmp_path / "trace.trc", "histogram", "main")["rows"]
    assert {row["line"] for row in rows} == {line}


@pytest.mark.parametrize("flags", [[], [NO_ID]], ids=["build_id", "checksum"])
def test_debuglink(tmp_path, flags):
    program = build(tmp_path / "chain", "-g", *flags)
    debug = split_debug(program, tmp_path / ".debug/chain.dbg")
    run("objcopy", f"--add-gnu-debuglink={debug}", program)
    assert_mostly(profile(tmp_path, program, 30), WITH_LINES)

    split_debug(build(tmp_path / "other", "-g", "-DLEAF=impostor", *flags), debug)
    assert_mostly(profile(tmp_path, program, 30), NAMELESS)


def test_system_debug_files_by_build_id(tmp_path):
    if not by_build_id(Path("/usr/lib/debug"), "/lib/x86_64-linux-gnu/libc.so.6").exists():
        pytest.skip("libc6-dbg is not installed")
    stacks = profile(tmp_path, workload("stack_chain"), 30)
    assert_callers(stacks, "leaf", ["main", "__libc_start_call_main"])


def test_debug_sections_in_zstd(tmp_path):
    program = build(tmp_path / "chain", "-g")
    run("objcopy", "--compress-debug-sections=zstd", program)
    assert "ZSTD" in run("readelf", "-t", program).stdout
    assert_mostly(profile(tmp_path, program, 30), WITH_LINES)


@pytest.mark.parametrize("compiler, version", [("gcc", 4), ("gcc", 5), ("clang", 5)])
@pytest.mark.parametrize("moved", [False, True], ids=["where built", "beside the program"])
def test_split_dwarf(tmp_path, compiler, version, moved):
    (built := tmp_path / "built").mkdir()
    build(built / "chain.o", f"-gdwarf-{version}", "-gsplit-dwarf", "-c", compiler=compiler)
    run(compiler, built / "chain.o", "-o", program := tmp_path / "chain")
    if moved:
        shutil.move(built / "chain.dwo", tmp_path)
    assert_mostly(profile(tmp_path, program, 30), WITH_LINES)


def test_dwz(tmp_path):
    need("dwz")
    program, twin = build(tmp_path / "chain", "-g"), build(tmp_path / "twin", "-g", "-DLEAF=twin")
    run("dwz", "-m", tmp_path / "shared.debug", "-M", "shared.debug", program, twin)
    assert "inlined" in run("readelf", "-p", ".debug_str", tmp_path / "shared.debug").stdout
    assert_mostly(profile(tmp_path, program, 30), WITH_LINES)


def test_mini_debug_info(tmp_path):
    need("xz")
    program = build(tmp_path / "chain")
    run("objcopy", "--only-keep-debug", program, tmp_path / "mini")
    run("xz", tmp_path / "mini")
    run("objcopy", "-S", "--add-section", f".gnu_debugdata={tmp_path}/mini.xz", program)
    assert_mostly(profile(tmp_path, program, 30), WITH_SYMBOLS)


def test_stripped_code_is_grouped_by_function(tmp_path):
    run("strip", workload("stack_shapes"), "-o", tmp_path / "shapes")
    profile(tmp_path, tmp_path / "shapes", "entries", 80)
    rows = report(tmp_path / "trace.trc", "flat")["rows"]
    symbols = [line.split() for line in run("nm", workload("stack_shapes")).stdout.splitlines()]
    starts = {int(words[0], 16) for words in symbols if words[-1] in ("tiny", "shape_entries")}
    grouped = [row for row in rows if row["address"] and int(row["address"], 16) in starts]
    assert sum(row["self"] for row in grouped) > 0.6 * sum(row["self"] for row in rows)


CXX_SOURCE = """#include "stack_burn.h"
namespace space { template <class T> struct Box { KEPT void hot(T) { spin(300000); } }; }
int main() { FOR_MS(40) space::Box<int>().hot(1); }
"""
RUST_SOURCE = """mod space {
    #[inline(never)]
    pub fn hot() { for i in 0..20_000_000u64 { unsafe { std::ptr::read_volatile(&i); } } }
}
fn main() { space::hot(); space::hot(); space::hot(); }
"""


def test_cxx_names(tmp_path):
    (tmp_path / "a.cc").write_text(CXX_SOURCE)
    run("g++", "-O2", "-I", CHAIN.parent, tmp_path / "a.cc", "-o", tmp_path / "a")
    assert_mostly(profile(tmp_path, tmp_path / "a"), ["space::Box<int>::hot", "main"], share=0.5)


def test_rust_names(tmp_path):
    need("rustc")
    (tmp_path / "demo.rs").write_text(RUST_SOURCE)
    run("rustc", "-O", "demo.rs", cwd=tmp_path)
    assert_callers(profile(tmp_path, tmp_path / "demo"), "demo::space::hot", ["main"])


@pytest.mark.parametrize("flags", [[], [NO_ID]], ids=["build_id", "none"])
def test_a_binary_replaced_while_it_runs(tmp_path, flags):
    program = build(tmp_path / "chain", *flags)
    other = build(tmp_path / "other", "-DLEAF=impostor", *flags)
    stacks = profile_attached(tmp_path, program, before=lambda: other.replace(program))
    assert_mostly(stacks, WITH_SYMBOLS)


@pytest.mark.parametrize("flags", [[], [NO_ID]], ids=["build_id", "none"])
def test_a_binary_overwritten_after_it_ran_lends_no_names(tmp_path, flags):
    program = build(tmp_path / "chain", *flags)
    other = build(tmp_path / "other", "-DLEAF=successor", *flags)
    script = f"{program} 60; cp {other} {program}; exec {program} 60"
    profile(tmp_path, "sh", "-c", script)
    samples = dump(tmp_path / "trace.trc", "--kind", "sample")
    assert len({sample["pid"] for sample in samples if "successor" in sample["stack"]}) == 1
    assert_callers([sample["stack"] for sample in samples], "successor", ["outer", "main"])


def test_a_file_named_like_a_perf_map_is_a_file(tmp_path):
    program = Path(f"/tmp/perf-{os.getpid()}.map")
    try:
        assert_mostly(profile(tmp_path, build(program), 30), WITH_SYMBOLS)
    finally:
        program.unlink()


def test_a_container(tmp_path):
    need("unshare", "mount")
    for name in ("lower", "lower/old", "upper", "root"):
        (tmp_path / name).mkdir()
    program = build(tmp_path / "lower/chain", "-g", "-static", NO_ID)
    debug = split_debug(program, tmp_path / "lower/usr/lib/debug/chain.debug")
    run("objcopy", f"--add-gnu-debuglink={debug}", program)
    script = f"""cd {tmp_path} && mount -t overlay -o lowerdir=lower:upper overlay root &&
                 cd root && pivot_root . old && exec /chain"""
    enter = ["unshare", "--mount", "--pid", "--fork", "sh", "-c"]
    if run(*enter, script, status=None).returncode:
        pytest.skip("cannot mount an overlay here")
    assert_mostly(profile(tmp_path, *enter, script + " 300"), WITH_LINES)


def test_a_trace_needs_no_binaries_and_no_root(tmp_path):
    program = build(tmp_path / "chain", "-g")
    profile(tmp_path, program, 30)
    trace = tmp_path / "trace.trc"
    views = [["flat"], ["tree"], ["histogram", "leaf"]]
    before = [tracectl("report", *view, "-i", trace).stdout for view in views]
    program.unlink()
    with open(TRACECTL, "rb") as tool:
        for view, expected in zip(views, before):
            with open(trace, "rb") as source:
                argv = [f"/proc/self/fd/{tool.fileno()}", "report", *view, "-i", "-"]
                done = run(*argv, stdin=source, user=65534, pass_fds=[tool.fileno()], cwd="/")
            assert done.stdout == expected


@pytest.fixture(scope="module")
def stripped_once(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stripped")
    program = build(directory / "chain", "-g", "-fuse-ld=lld" if shutil.which("ld.lld") else "-O2")
    debug = split_debug(program, by_build_id(directory / "debug", program))
    assert_mostly(profile(directory, program, 30), NAMELESS)
    identity = build_id(program)
    program.unlink()
    return directory, debug, identity


@pytest.fixture
def stripped(tmp_path, stripped_once):
    """A trace without names, whose binary is gone; a copy of its debug file; and the build id."""
    directory, debug, identity = stripped_once
    shutil.copytree(directory / "debug", tmp_path / "debug")
    return directory / "trace.trc", tmp_path / debug.relative_to(directory), identity


def test_debug_dir(tmp_path, stripped):
    trace, debug, _ = stripped
    assert_mostly(stacks_in(trace, "--debug-dir", tmp_path / "debug"), WITH_LINES)
    debug.rename(tmp_path / "debug/.build-id/any name")
    assert_mostly(stacks_in(trace, "--debug-dir", tmp_path / "debug"), WITH_LINES)


def test_debug_dir_with_another_build(tmp_path, stripped):
    trace, debug, _ = stripped
    shutil.copy(build(debug, "-g", "-DLEAF=impostor"), trace.with_name("chain"))
    done = tracectl("report", "flat", "-i", trace, "--debug-dir", tmp_path)
    assert "impostor" not in done.stdout and "no debug file has the build id" in done.stderr


def test_debug_dir_does_not_trust_a_path_without_a_build_id(tmp_path):
    profile(tmp_path, build(tmp_path / "chain", NO_ID), 30)
    build(tmp_path / "chain", "-g", "-DLEAF=impostor", NO_ID)
    assert_mostly(stacks_in(tmp_path / "trace.trc", "--debug-dir", tmp_path), WITH_SYMBOLS)


@contextlib.contextmanager
def serving(directory, asked):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *args):
            asked.append(self.path)

    handler = functools.partial(Handler, directory=directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_debuginfod_only_when_asked(tmp_path, stripped, monkeypatch):
    trace, debug, identity = stripped
    served = tmp_path / "server/buildid" / identity / "debuginfo"
    served.parent.mkdir(parents=True)
    debug.rename(served)
    asked = []
    with serving(tmp_path / "server", asked) as url:
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert_mostly(stacks_in(trace), NAMELESS)
        assert not asked
        assert_mostly(stacks_in(trace, "--debuginfod"), WITH_LINES)


def test_a_silent_debuginfod_meets_the_deadline(tmp_path, stripped, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        stacks = stacks_in(stripped[0], f"--debuginfod={url}", "--debuginfod-timeout", "100ms")
    assert_mostly(stacks, NAMELESS)


def scramble(path, section, seed):
    for line in run("readelf", "-SW", path).stdout.splitlines():
        words = line.partition("]")[2].split()
        if words[:1] == [section]:
            with open(path, "r+b") as file:
                file.seek(int(words[3], 16) + 12)
                file.write(random.Random(seed).randbytes(int(words[4], 16) - 12))


def test_bad_files_cost_only_their_own_names(tmp_path):
    sections = [".symtab", ".debug_info", ".debug_line", ".eh_frame", ".shstrtab"]
    libraries = []
    for seed, section in enumerate(sections):
        libraries.append(build(tmp_path / f"{seed}.so", "-g", "-shared", "-fPIC", "-DLEAF=bad"))
        scramble(libraries[-1], section, seed)
    libraries.append(build(tmp_path / "good.so", "-shared", "-fPIC", "-DLEAF=good"))
    stacks = profile(tmp_path, workload("stack_shapes"), "libraries", 20, *libraries)
    assert_callers(stacks, "good", ["outer", "shape_libraries", "main"])
    assert report(tmp_path / "trace.trc", "flat")["complete"]


def test_fifos_in_place_of_files(tmp_path):
    program = build(tmp_path / "chain", "-g")
    debug = split_debug(program, tmp_path / "chain.debug")
    run("objcopy", f"--add-gnu-debuglink={debug}", program)

    def replace_with_fifos():
        for path in (program, debug):
            path.unlink()
            os.mkfifo(path)

    stacks = profile_attached(tmp_path, program, before=replace_with_fifos)
    assert_mostly(stacks, NAMELESS)
    assert_callers(
        stacks_in(tmp_path / "trace.trc", "--debug-dir", tmp_path), "__libc_start_main", []
    )


def test_code_is_read_without_breakpoints(tmp_path):
    """A uprobe on a file also lands in the private mappings of whoever reads that file."""
    program = shutil.copy(workload("stack_shapes"), tmp_path)
    options = ["--call", "tiny", "--call-method", "uprobes"]
    profile(tmp_path, program, "entries", 400, options=options)
    rows = report(tmp_path / "trace.trc", "histogram", "tiny")["rows"]
    assert rows and not any("int3" in row["instruction"] for row in rows)
