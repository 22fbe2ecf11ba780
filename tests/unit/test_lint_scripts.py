"""The checks of `make lint` that are our own find what they are for, and nothing else."""

import subprocess
import sys

import pytest
from support.harness import ROOT, need, run


def check(script, directory, files, *args):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    argv = [sys.executable, "-B", ROOT / "scripts" / script, *args]
    return subprocess.run(argv, cwd=directory, capture_output=True, text=True)


@pytest.mark.parametrize(
    "line, fault",
    [
        ("return regs->di;", "register"),
        ("sp = state.guest_RSP;", "register"),
        ("copy(regs.r14);", "register"),
        ('__asm__ volatile("pause" : :);', "instruction"),
        ("if (event->syscall.nr == 202)", "syscall's number"),
        ("syscall(434, pid, 0);", "syscall's number"),
        ("case SYS_futex:", "build's syscall number"),
        ("#define BASE_PAGE (4 * KIB)", "page size"),
        ("start = address & ~0xfffULL;", "page size"),
        ("page = address >> 12;", "page size"),
        ("#define TEXT_LIMIT 4096", None),
        ("syscall(SYS_pidfd_open, pid, 0); /* Not rax. */", None),
        ("describe(script->index);", None),
    ],
)
def test_what_belongs_to_an_architecture(tmp_path, line, fault):
    files = {"lib/analysis/some.c": f"\n{line}\n", "lib/arch/x86_64/some.c": line}
    done = check("check_arch.py", tmp_path, files)
    assert done.returncode == bool(fault)
    if fault:
        assert done.stderr.startswith("lib/analysis/some.c:2: ") and fault in done.stderr
        assert "lib/arch" not in done.stderr


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(
    "first, second, text",
    [
        ("wire/a.h", "bpf/b.h", '#include "{other}"\n'),
        ("web/page/a.js", "web/page/b.js", "/* exported {own} */\n/* global {used} */\n"),
        ("obj/a.c", "obj/b.c", "int {used}(void);\nint {own}(void) {{ return {used}(); }}\n"),
    ],
)
def test_circles(tmp_path, first, second, text, closed):
    need("cc")
    files = {
        first: text.format(own="a", used="b", other=second),
        second: text.format(own="b", used="a" if closed else "c", other=first if closed else "c"),
    }
    programs = []
    if first.endswith(".c"):
        (tmp_path / "obj").mkdir()
        objects = [tmp_path / name.replace(".c", ".o") for name in files]
        for source, output in zip(files.values(), objects):
            run("cc", "-c", "-xc", "-", "-o", output, input=source)
        programs = [" ".join(map(str, objects))]
    done = check("check_cycles.py", tmp_path, files, *programs)
    assert done.returncode == closed
    assert done.stderr.count(" uses ") == 2 * closed, done.stderr
