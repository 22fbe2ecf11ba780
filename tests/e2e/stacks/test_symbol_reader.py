"""Files that really crash or hang their reader cost their own names, and nothing else."""

import contextlib
import os
import signal
from pathlib import Path

from support.harness import (
    dump,
    needs_root,
    recording,
    report,
    run,
    running,
    tell,
    wait_until,
    workload,
)
from support.stack_checks import SAMPLING, WITH_LINES, WITH_SYMBOLS, assert_mostly, build, stacks_in

pytestmark = needs_root

# One unit, in which 200,000 functions share one range list of 200,000 changes of base.
TANGLED_DWARF = """
    .section .note.GNU-stack
    .section .debug_abbrev
    .byte 1, 0x11, 1, 0x11, 0x01, 0x12, 0x07, 0, 0  # A unit: low_pc, high_pc.
    .byte 2, 0x2e, 0, 0x55, 0x17, 0, 0, 0           # A function: ranges.
    .section .debug_ranges
    .rept 200000; .quad -1, 0; .endr; .quad 0, 0
    .section .debug_info
    .long 2f - 1f
1:  .short 4; .long 0; .byte 8
    .byte 1; .quad 2, 1 << 40
    .fill 200000, 5, 2
    .byte 0
2:
"""


def descendants(pid):
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, children.read_text().split()):
                yield child
                yield from descendants(child)


def readers_of(client, path):
    """The recording's symbol readers that have the file mapped."""
    found = []
    for pid in descendants(client.pid):
        with contextlib.suppress(OSError):
            is_reader = Path(f"/proc/{pid}/comm").read_text() == "tracer-symbols\n"
            if is_reader and str(path) in Path(f"/proc/{pid}/maps").read_text():
                found.append(pid)
    return found


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


@contextlib.contextmanager
def in_two_acts(trace, first, second):
    """Records the first command, the body, the second, and then a sound program."""
    script = f"{first}; echo between; read go; {second}; {workload('stack_chain')} 40; echo done"
    with recording(trace, *SAMPLING, "--", "sh", "-c", script + "; read end") as client:
        assert client.stdout.readline() == "between\n"
        yield client
        assert tell(client) == "done"
        tell(client)
    assert_mostly(stacks_in(trace, "--comm", "stack_chain"), WITH_LINES)
    assert report(trace, "flat")["complete"]


def test_a_debug_file_truncated_under_its_reader(tmp_path, trace):
    program, debug = tmp_path / "shapes", tmp_path / "shapes.debug"
    run("objcopy", "--only-keep-debug", workload("stack_shapes"), debug)
    run("objcopy", "-S", f"--add-gnu-debuglink={debug}", workload("stack_shapes"), program)
    with in_two_acts(trace, f"{program} signal 30", f"{program} entries 30") as client:
        # One reader is for unwinding, and one for names.
        wait_until(lambda: len(readers_of(client, debug)) == 2, "the readers")
        os.truncate(debug, 0)
    assert not any("tiny" in stack for stack in stacks_in(trace))
    second = [e["pid"] for e in dump(trace, "--kind", "exec", "--comm", "shapes")][-1]
    assert_mostly(stacks_in(trace, "--pid", second), ["[unknown]", "[unknown]", "main"], share=0.1)


def test_dwarf_that_takes_minutes_to_read(tmp_path, trace):
    (tmp_path / "tangle.s").write_text(TANGLED_DWARF)
    program = build(tmp_path / "chain", "-DLEAF=tangled", tmp_path / "tangle.s")
    with in_two_acts(trace, f"{program} 40", "true") as client:
        stuck = wait_until(
            lambda: [pid for pid in readers_of(client, program) if cpu_seconds(pid) > 0.5],
            "a reader to be stuck",
        )
        # What its timer would send after ten seconds.
        os.kill(stuck[0], signal.SIGPROF)
    assert f"no source lines for {program}" in client.messages
    assert_mostly(stacks_in(trace, "--comm", "chain"), ["tangled", *WITH_SYMBOLS[1:]])


# An allocator with 300,000 operators, which waits for a byte.
CROWDED_ALLOCATOR = r"""
    .macro function name
    .type \name, @function
\name: ret
    .endm
    .macro operator
    function _ZdlPv\@
    .endm
    .globl _start
_start: xor %eax, %eax; xor %edi, %edi; mov %rsp, %rsi; mov $1, %edx; syscall
    mov $60, %eax; syscall
    function malloc
    function mallocx
    .rept 300000; operator; .endr
"""


def test_a_file_that_hangs_the_planner_of_probes_costs_only_its_probes(tmp_path, trace):
    program = tmp_path / "crowded"
    run("cc", "-nostdlib", "-static", "-xassembler", "-", "-o", program, input=CROWDED_ALLOCATOR)
    with running("sh", "-c", f"echo; read go; {program}; echo done; read end") as shell:
        shell.stdout.readline()
        with recording(trace, "-e", "heap", "--heap-interval", 1, "-p", shell.pid) as client:
            print("go", file=shell.stdin, flush=True)
            stuck = wait_until(
                lambda: [pid for pid in readers_of(client, program) if cpu_seconds(pid) > 1.2],
                "the planner to be stuck",
            )
            os.kill(stuck[0], signal.SIGPROF)
            warning = next(line for line in client.stderr if "probes are missing" in line)
            assert tell(shell, "") == "done"
    assert f"{program}: reading it crashed or took too long" in warning
    heap = report(trace, "heap")
    assert heap["complete"] and heap["rows"]
