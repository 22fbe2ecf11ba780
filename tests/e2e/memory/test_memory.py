"""-e memory, `report memory` and --watch, on loops whose accesses are known."""

import os
import struct

import pytest
from support.harness import (
    SHARED_DATA,
    need,
    run,
    dump,
    needs_root,
    record,
    recording,
    report,
    rows_by,
    running,
    tell,
    tracectl,
    workload,
)
from support.scripted import MS, Script

pytestmark = needs_root

CASES = workload("memory_cases")


def test_arrays_are_told_apart_by_name(trace):
    record(trace, "-e", "memory", "--", CASES, "arrays")
    data = rows_by("data", trace, "memory")
    assert data["read_only"]["reads"] > 20 and data["read_only"]["writes"] == 0
    assert data["write_only"]["writes"] > 20 and data["write_only"]["reads"] == 0
    assert data["read_only"]["kind"] == "global" and "untouched" not in data

    code = rows_by("function", trace, "memory", "--by", "function")
    assert code["reader"]["reads"] >= data["read_only"]["reads"]
    assert code["writer"]["writes"] >= data["write_only"]["writes"]
    pages = report(trace, "memory", "--by", "page")["rows"]
    steps = report(trace, "memory", "--by", "time")["rows"]
    assert steps[-1]["total_bytes"] == 4096 * len(pages)
    assert sum(step["accesses"] for step in steps) == sum(page["accesses"] for page in pages)


def test_allocation_sites_are_hot_or_cold(trace):
    record(trace, "-e", "memory,heap", "--", CASES, "heap")
    data = rows_by("data", trace, "memory")
    hot, cold = data["allocate_hot"], data["allocate_cold"]
    assert (hot["kind"], hot["heat"]) == ("heap", "hot") and hot["reads"] > 20
    assert (cold["heat"], cold["reads"], cold["writes"]) == ("cold", 0, 0)
    sites = rows_by("caller", trace, "heap")
    assert sites["allocate_hot"]["accesses"] == hot["reads"] + hot["writes"]
    assert sites["allocate_cold"]["accesses"] == 0


def test_a_site_of_unsampled_blocks_is_not_called_cold(trace):
    script = Script(events="heap,memory").thread("app")
    script.add("mapping", 0, start=1 << 30, size=1 << 30, prot=3, path="[heap]")
    for name, addr, size in [("small", 1 << 30, 64), ("large", 3 << 29, 1 << 26)]:
        script.add("alloc", MS, stack=["main", name], addr=addr, size=size, interval=1 << 19)
    for block in range(1, 101):
        script.add("access", 2 * MS, flags=1, addr=(1 << 30) + 80 * block, stack=["main"])
    data = rows_by("data", script.write(trace), "memory")
    assert (data["small"]["heat"], data["large"]["heat"]) == (None, "cold")
    for view in ("memory", "heap"):
        assert "100.0% of the accesses may be" in tracectl("report", view, "-i", trace).stdout


def test_an_overwritten_address_is_counted_and_not_guessed(trace):
    record(trace, "-e", "memory", "--", CASES, "chase")
    memory = report(trace, "memory")
    if memory["weighting"] != "time":
        pytest.skip("this processor samples addresses itself")
    assert memory["samples"] > 50 and memory["no_address"] > 0.75 * memory["samples"]
    assert "weighted by time" in tracectl("report", "memory", "-i", trace).stdout


def test_false_sharing(trace):
    record(trace, "-e", "memory", "--", CASES, "sharing")
    line = report(trace, "memory", "--by", "cacheline")["rows"][0]
    assert (line["data"], line["writers"], line["sharing"]) == ("neighbours", 2, "false")


def test_physical_addresses_agree_with_pagemap(trace):
    with running(CASES, "sharing", "wait") as target:
        target.stdout.readline()
        with recording(trace, "-e", "memory", "-p", target.pid):
            assert tell(target) == "done"
        page = report(trace, "memory", "--by", "page")["rows"][0]
        with open(f"/proc/{target.pid}/pagemap", "rb") as pagemap:
            entry = os.pread(pagemap.fileno(), 8, int(page["page"], 16) // 4096 * 8)
    assert int(page["phys"], 16) == struct.unpack("Q", entry)[0] % (1 << 55) * 4096
    assert page["page_size"] in (4096, 2 << 20)


def test_an_exact_trace_gives_exact_counts_for_each_site(trace):
    need("valgrind")
    record(trace, "-e", "insn,heap", "--", workload("memory_cases"), "counted")
    data = rows_by("data", trace, "memory")
    assert (data["allocate_small"]["reads"], data["allocate_small"]["writes"]) == (300, 100)
    assert (data["counter"]["reads"], data["counter"]["writes"]) == (0, 100)
    assert data["[stack]"]["writes"] and report(trace, "memory")["weighting"] == "exact"
    site = rows_by("caller", trace, "heap")["allocate_small"]
    assert (site["accesses"], site["accesses_per_byte"]) == (400, 400 / 8)


def test_hardware_samples_agree_with_perf(trace):
    need("perf")
    data = SHARED_DATA / "quipper/perf.data.weight_struct"
    if not data.exists():
        pytest.skip("the shared data is absent")
    lines = run("perf", "script", "-f", "-i", data, "-F", "addr,weight").stdout.splitlines()
    theirs = [(int(addr, 16), int(weight)) for addr, weight in map(str.split, lines)]
    tracectl("import", data, "-o", trace)
    pages = report(trace, "memory", "--by", "page")
    assert pages["weighting"] == "accesses"
    assert sum(row["accesses"] for row in pages["rows"]) == len(theirs)
    assert {int(row["page"], 16) for row in pages["rows"]} == {a & -4096 for a, _ in theirs}
    levels = report(trace, "memory", "--by", "level")["rows"]
    cycles = sum(row["latency"] * (row["reads"] + row["writes"]) for row in levels)
    assert cycles == pytest.approx(sum(weight for _, weight in theirs), rel=0.01)
    assert "L1" in {row["level"] for row in levels}


def assert_saw_the_counting(trace):
    hits = [hit for hit in dump(trace, "--kind", "watch") if hit["name"] != "record"]
    assert [int(hit["value"], 16) for hit in hits] == [*range(1, 101), *range(1001, 1101)]
    assert [hit["tid"] == hit["pid"] for hit in hits] == [True] * 100 + [False] * 100
    assert {hit["stack"][0] for hit in hits} == {"count_up"} and "main" in hits[0]["stack"]


def test_watch(trace):
    record(trace, "-e", "mmap", "--watch", "counter", "--watch", "record", "--", CASES, "watched")
    assert_saw_the_counting(trace)
    rows = report(trace, "watch")["rows"]
    assert [(row["data"], row["writes"]) for row in rows[:2]] == [("counter", 100)] * 2
    values = {row["last_value"] for row in rows if row["data"] == "record"}
    assert values == {hex(7 << 32), hex(8)}

    for by_name in (True, False):
        with running(CASES, "watched", "wait") as target:
            address = target.stdout.readline().strip()
            what = "counter" if by_name else f"{address}/8"
            with recording(trace, "-e", "mmap", "--watch", what, "-p", target.pid):
                assert tell(target) == "done"
        assert_saw_the_counting(trace)


def test_a_watch_takes_debug_registers_from_its_targets_alone(trace):
    others = [word for i in range(1, 5) for word in ("--watch", hex(i << 20))]
    with running("cat") as holder:
        with recording(trace.with_name("other.trc"), "-e", "mmap", *others, "-p", holder.pid):
            record(trace, "-e", "mmap", "--watch", "counter", "--", CASES, "watched")
            assert_saw_the_counting(trace)
            full = record(trace, "--watch", "0x1000", "-p", holder.pid, status=None)
    assert full.returncode and "no debug register is free" in full.stderr


def test_watch_cuts_the_value_to_the_bytes_that_were_asked_for(trace):
    record(
        trace,
        "-e",
        "mmap",
        "--watch",
        "counter+1/1",
        "--watch",
        "counter/1",
        "--",
        CASES,
        "watched",
    )
    values = {(hit["size"], int(hit["value"], 16)) for hit in dump(trace, "--kind", "watch")}
    counts = [*range(1, 101), *range(1001, 1101)]
    assert values == {(1, byte) for count in counts for byte in divmod(count, 256)}


@pytest.mark.parametrize(
    "what, complaint",
    [
        ("absent", "no such variable"),
        ("read_only", "choose a part"),
        ("counter+8", "not that long"),
        ("counter/0", "above 0"),
        ("0xffffffff81000000", "user memory"),
    ],
)
def test_bad_watches(trace, what, complaint):
    done = record(trace, "--watch", what, "--", CASES, status=None)
    assert done.returncode and complaint in done.stderr and not trace.exists()
