"""The build refuses BPF programs that could overwrite each other's memory."""

import shutil

import pytest
from support.harness import ROOT, need, run

PRELUDE = """
#include "bpf/uprobe.h"
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, long);
} scratch SEC(".maps");
static long step(__u32 index, void *unused) { return !bpf_map_lookup_elem(&scratch, &index); }
static __noinline int inner(void) { return bpf_loop(2, step, 0, 0); }
__noinline int outer(void) { return inner() + 1; }
"""
HOOK = 'SEC("tp_btf/sys_exit") int hook(void *ctx) { return outer(); }'


@pytest.mark.parametrize(
    "programs, fault",
    [
        (HOOK + "UPROBE(probe) { return 0; }", None),
        ('SEC("uprobe") int probe(void *ctx) { return 0; }', "probe may get a private stack"),
        ("UPROBE(probe) { return outer(); }", "probe can run twice on a CPU"),
        ('SEC("iter/task") int walk(void *ctx) { return inner(); }', "walk can run twice"),
        (HOOK + 'SEC("perf_event") int tick(void *ctx) { return inner(); }', "both use per-CPU"),
    ],
)
def test_check_bpf(tmp_path, programs, fault):
    bpftool = shutil.which("bpftool") or "/usr/sbin/bpftool"
    need("clang", bpftool)
    includes = f"-I{ROOT}", f"-I{ROOT}/bpf/arch/x86_64", "-idirafter/usr/include/x86_64-linux-gnu"
    flags = "-target", "bpf", "-O2", "-g", "-D__TARGET_ARCH_x86", *includes
    run("clang", *flags, "-c", "-xc", "-", "-o", tmp_path / "a.o", input=PRELUDE + programs)
    done = run(ROOT / "scripts/check_bpf.py", bpftool, tmp_path / "a.o", status=int(bool(fault)))
    assert fault in done.stderr if fault else not done.stderr
