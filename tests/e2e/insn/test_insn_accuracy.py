"""-e insn: both engines against known assembly, each other, Valgrind's own tools and the kernel."""

import collections
import os
import re
from pathlib import Path

import pytest
from support.harness import BUILD, ROOT, need, needs_root, record, report, run
from support.insn_checks import (
    ARENA,
    SUBJECT,
    accesses_of,
    both_engines,
    instructions,
    record_action,
    totals,
)

pytestmark = needs_root

# Valgrind offers fewer features than the processor, and glibc chooses its code by them.
BASELINE = {
    **os.environ,
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX2,-AVX,-AVX_Fast_Unaligned_Load,"
    "-ERMS,-SSSE3,-SSE4_2,-Fast_Unaligned_Load,-Fast_Unaligned_Copy,-Prefer_PMINUB_for_stringop",
}


def known_trace(start, thread_pointer):
    """Each instruction of `known` but its last: the offset, the bytes, and the accesses."""
    rax, sum_, stack = 0x1122334455667788, 0x1122334555667788, ARENA + 0x7F8
    vector = 0xAB << 72 | sum_

    def read(offset, size, value):
        return "R", ARENA + offset, size, value

    def write(offset, size, value):
        return "W", ARENA + offset, size, value

    return [
        (0, "4989e0"),
        (3, "488da700080000"),
        (10, "48b88877665544332211"),
        (20, "488907", write(0, 8, rax)),
        (23, "0fb74f02", read(2, 2, 0x5566)),
        (27, "83470401", read(4, 4, 0x11223344), write(4, 4, 0x11223345)),
        (31, "488b17", read(0, 8, sum_)),
        (34, "ba02000000"),
        (39, "c6449701ab", write(9, 1, 0xAB)),
        (44, "50", ("W", stack, 8, rax)),
        (45, "59", ("R", stack, 8, rax)),
        (46, "e848000000", ("W", stack, 8, start + 51)),
        (123, "c3", ("R", stack, 8, start + 51)),
        (51, "f30f6f07", read(0, 16, vector)),
        (55, "f30f7f4720", write(0x20, 16, vector)),
        (60, "83672000", read(0x20, 4, 0x55667788), write(0x20, 4, 0)),
        (64, "f0480fc15730", read(0x30, 8, 0), write(0x30, 8, 2)),
        (70, "f0480fb14f30", read(0x30, 8, 2), write(0x30, 8, 2)),
        (76, "480fa3d0"),
        (80, "4889fe"),
        (83, "4883c740"),
        (87, "b903000000"),
        (92, "f3a4", read(0, 1, 0x88), write(0x40, 1, 0x88)),
        (92, "f3a4", read(1, 1, 0x77), write(0x41, 1, 0x77)),
        (92, "f3a4", read(2, 1, 0x66), write(0x42, 1, 0x66)),
        (94, "f3aa"),
        (96, "b902000000"),
        (101, "ffc9"),
        (103, "75fc"),
        (101, "ffc9"),
        (103, "75fc"),
        (105, "d9e8"),
        (107, "db7f0d", write(0x50, 10, 0x3FFF8000000000000000)),
        (110, "64488b042500000000", ("R", thread_pointer, 8, thread_pointer)),
        (119, "4c89c4"),
    ]


@both_engines
def test_known_assembly_comes_out_exactly(trace, engine):
    answer = record_action(trace, engine, "known", "--within", "known")
    start, thread_pointer = (int(word, 16) for word in answer.split())
    *body, last = insns = instructions(trace)
    seen = [(int(insn["ip"], 16) - start, insn["bytes"], *accesses_of(insn)) for insn in body]
    assert seen == known_trace(start, thread_pointer)
    assert last["bytes"] == "c3"
    assert [insn["function"] for insn in insns] == ["known"] * 12 + ["leaf"] + ["known"] * 23
    assert {insn["object"] for insn in insns} == {str(SUBJECT)}
    counts = totals(trace)
    assert (counts["instructions"], counts["calls"], counts["returns"]) == (36, 1, 2)


def test_the_stepper_takes_the_jumps_that_the_processor_would(trace):
    native = run(SUBJECT, "conditions").stdout.strip()
    assert record_action(trace, "ptrace", "conditions", "--within", "conditions") == native
    not_taken = sum(bin(int(word, 16)).count("1") for word in native.split())
    assert totals(trace)["instructions"] == 16 * (2 + 32 * 3) + not_taken


def comparable(insn):
    """All that does not depend on where the libraries were put."""
    return (
        insn["function"],
        int(insn["ip"], 16) % 4096,
        insn["bytes"],
        [
            (way, size, (addr, value if size < 4 else None) if addr >> 20 == ARENA >> 20 else None)
            for way, addr, size, value in accesses_of(insn)
        ],
    )


def test_the_engines_agree_on_library_code(tmp_path):
    seen = []
    for engine in "valgrind", "ptrace":
        record_action(tmp_path / engine, engine, "library", "--within", "library", env=BASELINE)
        seen.append([comparable(insn) for insn in instructions(tmp_path / engine)])
    assert len(seen[0]) > 10000
    for index, (ours, stepped) in enumerate(zip(*seen)):
        assert ours == stepped, f"instruction {index}"
    assert len(seen[0]) == len(seen[1])


def test_the_engines_agree_on_vector_code(tmp_path):
    if not {"avx2", "fma"} <= set(Path("/proc/cpuinfo").read_text().split()):
        pytest.skip("the processor lacks AVX2")
    seen = []
    for engine in "valgrind", "ptrace":
        record_action(tmp_path / engine, engine, "vectors", "--within", "vectors")
        insns = instructions(tmp_path / engine)[:-1]
        seen.append([(insn["instruction"], accesses_of(insn)) for insn in insns])
    assert [addr for _, addr, *_ in seen[0][2][1]] == [
        ARENA + 64 + i * 3 % 17 * 4 for i in range(8)
    ]
    assert seen[0] == seen[1]


def test_totals_and_misses_agree_with_cachegrind(trace, tmp_path):
    need("valgrind", "sqlite3", "cc")
    # Under cachegrind the loader searches one more library, for some 130,000 instructions.
    query = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 18000) SELECT sum(i) FROM n"
    record(trace, "-e", "insn", "--", "sqlite3", ":memory:", query)
    simulator = tmp_path / "cache_simulator"
    library = [f"-I{ROOT}/lib/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltracer"]
    run(
        "cc",
        "-O2",
        "-Wall",
        "-Werror",
        ROOT / "examples/cache_simulator.c",
        *library,
        "-o",
        simulator,
    )
    ours = {k: int(v) for k, v in map(str.split, run(simulator, trace, 4, 2).stdout.splitlines())}

    output = tmp_path / "cachegrind.out"
    peer = ["valgrind", "--tool=cachegrind", f"--cachegrind-out-file={output}", "--D1=4096,2,64"]
    run(*peer, "--cache-sim=yes", "--vex-guest-chase=no", "sqlite3", ":memory:", query)
    names, values = (
        re.search(f"{key}: (.*)", output.read_text())[1] for key in ("events", "summary")
    )
    theirs = dict(zip(names.split(), map(int, values.split())))
    assert theirs["Ir"] > 5e6
    assert ours["instructions"] == pytest.approx(theirs["Ir"], rel=0.005)
    assert ours["instructions"] == report(trace, "insn")["instructions"]
    assert ours["reads"] == pytest.approx(theirs["Dr"], rel=0.005)
    # Misses depend on where the stack and the heap happen to lie.
    misses = ours["read_misses"] + ours["write_misses"]
    assert misses == pytest.approx(theirs["D1mr"] + theirs["D1mw"], rel=0.3)


def test_library_code_agrees_with_lackey_access_by_access(trace):
    need("valgrind")
    record_action(trace, "valgrind", "library", "--within", "library")
    insns = instructions(trace)
    lackey = ["valgrind", "--tool=lackey", "--trace-mem=yes", "--basic-counts=no"]
    precise = ["--vex-guest-chase=no", "--px-file-backed=allregs-at-each-insn"]
    log = run(*lackey, *precise, SUBJECT, "library").stderr
    # Lackey has one more library loaded, so only the program's own addresses are the same.
    start = log.index(f"I  {int(insns[0]['ip'], 16):08x},")
    lines = "I".join(log[start:].split("I", len(insns) + 1)[:-1]).splitlines()
    theirs = collections.Counter(
        (way, int(line.split(",")[1]))
        for line in lines
        for way in {"I": "I", "L": "R", "S": "W", "M": "RW"}[line.split()[0]]
    )
    ours = collections.Counter(("I", len(insn["bytes"]) // 2) for insn in insns)
    ours.update((way, size) for insn in insns for way, _, size, _ in accesses_of(insn))
    # Valgrind tests a register's bit by way of the stack, and lackey counts that.
    for insn in insns:
        if re.fullmatch(r"bt \w+, [a-z]\w+", insn["instruction"]):
            ours.update([("W", 8), ("R", 1)])
    assert ours == theirs


@both_engines
def test_physical_addresses_agree_with_pagemap(trace, engine):
    answer = record_action(trace, engine, "pages", "--within", "counted")
    expected = dict(pair.split("=") for pair in answer.split())
    writes = [each for insn in instructions(trace) for each in insn["accesses"] if each["write"]]
    assert len(expected) == 8
    assert {each["addr"]: each["phys"] for each in writes} == expected
