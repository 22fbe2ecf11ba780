"""Kernels, compilers and settings that differ from the usual ones."""

import os

import pytest
from support.harness import TRACECTL, dump, need, needs_root, record, run, workload
from support.stack_checks import WITH_SYMBOLS, assert_mostly, build, profile

pytestmark = needs_root


def test_another_profilers_mapping_records_are_left_alone(trace):
    assert record(trace, "-e", "cpu", "--", workload("other_profiler")).stdout == "inode\n"


def test_only_the_target_may_be_in_a_time_namespace(trace):
    need("unshare")
    if not os.path.exists("/proc/self/timens_offsets"):
        pytest.skip("this kernel has no time namespaces")
    shifted = "unshare", "--time", "--monotonic", 1000, "--fork"
    done = run(*shifted, TRACECTL, "record", "-o", trace, "--", "true", status=1)
    assert "time namespace" in done.stderr and not trace.exists()

    record(trace, "-e", "syscalls", "--", *shifted, "sleep", 0.1)
    calls = dump(trace, "--kind", "syscall")
    (nap,) = [i for i, call in enumerate(calls) if call["name"] == "clock_nanosleep"]
    assert calls[nap]["time_ns"] - calls[nap - 1]["time_ns"] >= 10**8


@pytest.mark.parametrize("shift", [-5, 1000])
def test_a_heap_in_a_time_namespace_is_on_the_recordings_clock(trace, shift):
    need("unshare")
    if not os.path.exists("/proc/self/timens_offsets"):
        pytest.skip("this kernel has no time namespaces")
    shifted = "unshare", "--time", f"--monotonic={shift}", "--fork"
    record(trace, "-e", "heap", "--heap-interval", 1, "--", *shifted, "ls", "/")
    kinds = [event["kind"] for event in dump(trace, "--comm", "ls", "--kind", "exec,alloc,exit")]
    assert kinds[0] == "exec" and kinds[-1] == "exit" and set(kinds[1:-1]) == {"alloc"}


def test_a_lost_dwo_file_costs_only_the_inlined_functions(tmp_path):
    program = build(tmp_path / "chain", "-g", "-gdwarf-5", "-gsplit-dwarf")
    (dwo,) = tmp_path.glob("*.dwo")
    dwo.unlink()
    assert_mostly(profile(tmp_path, program, 40), WITH_SYMBOLS)
