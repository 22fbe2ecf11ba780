"""The arm64 build, under QEMU's emulation of one process, reads traces as the x86-64 build does."""

import guest as vm
import pytest
from support.harness import BUILD, run, tracectl
from support.kept import TRACES, VIEWS


def emulated(*words, **kwargs):
    sysroot = (vm.CACHE / "arm64/sysroot").resolve()
    program = (BUILD / "arm64/tracectl").resolve()
    return run("qemu-aarch64-static", "-L", sysroot, program, *words, **kwargs)


@pytest.mark.parametrize("name", sorted(VIEWS.keys() - {"pt"}))
def test_the_output_is_the_same(name):
    for command in "dump", "report", *(f"report {view} --json" for view in VIEWS[name]):
        words = [*command.split(), "-i", f"{name}.trc"]
        assert emulated(*words, cwd=TRACES).stdout == tracectl(*words, cwd=TRACES).stdout, command


def test_intel_pt_is_refused():
    refusal = emulated("report", "insn", "-i", TRACES / "pt.trc", status=1).stderr
    assert "only x86-64 decodes" in refusal
