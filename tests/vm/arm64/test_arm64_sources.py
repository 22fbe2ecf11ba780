"""Each source on arm64, through the installed package."""

import collections
import json
import re

import pytest
from support.harness import dump, report, rows_by, tracectl

small_pages_only = pytest.mark.kernels("arm64-6.1")


def test_a_member_records_through_the_service(scene):
    said = scene.run(
        """
        as_member
        start stop calls=700 thread calls=200 fork calls=34 burn=300
        record -p $target -F 499
        finish; recorded
        getconf PAGESIZE
        """
    )
    assert int(said.stdout) == (16384 if scene.guest.kernel == "arm64-16k" else 4096)
    assert report(scene.trace, "info")["complete"]
    assert rows_by("name", scene.trace, "syscalls")["getppid"]["calls"] == 934
    stacks = [sample["stack"] for sample in dump(scene.trace, "--kind", "sample")]
    assert any("burn" in stack and "run" in stack for stack in stacks)
    waits = [row["stack"] for row in report(scene.trace, "waits")["rows"]]
    assert any("do_wait" in stack and "run" in stack for stack in waits), waits
    assert "wait4" in tracectl("report", "waits", "-i", scene.trace).stdout
    assert dump(scene.trace, "--kind", "fault") and dump(scene.trace, "--kind", "mmap")


@small_pages_only
def test_what_needs_x86_is_refused_and_the_rest_works(scene):
    rows = json.loads(scene.run("tracectl doctor --json").stdout)["rows"]
    failing = {row["name"]: row["detail"] for row in rows if not row["works"]}
    failing.pop("cycles", None)  # QEMU has a cycle counter, or not.
    assert failing.keys() == {"watch", "memory", "insn", "pt"}, failing
    assert all("works only on x86-64" in detail for detail in failing.values())


def test_waits_have_stacks_without_syscalls(scene):
    scene.run("tracectl record -e sched -- sleep 0.2")
    longest = report(scene.trace, "waits")["rows"][0]
    assert "clock_nanosleep" in longest["stack"] and longest["total_ns"] >= 190e6


@small_pages_only
def test_requests_equal_the_servers_own_count(scene):
    said = scene.run(
        """
        redis-server --port 0 --unixsocket $PWD/socket --save '' \\
            --ignore-warnings ARM64-COW-BUG >log &
        server=$!
        await redis-cli -s socket ping >/dev/null 2>&1
        record -p $server
        redis-benchmark -s socket -n 200 -c 2 -t set,get -q >/dev/null
        redis-cli -s socket info commandstats
        interrupt
        kill $server
        """
    )
    # Linux 6.1 skips a hook that interrupts another's lookup, so only hooks may count as lost.
    assert {event["what"] for event in dump(scene.trace, "--kind", "lost")} <= {"hook"}
    rows = rows_by("name", scene.trace, "requests")
    for name in "set", "get":
        told = int(re.search(rf"cmdstat_{name}:calls=(\d+)", said.stdout)[1])
        assert rows[name.upper()]["count"] == told >= 200


@pytest.mark.parametrize("program", ["heap_ledger 200", "heap_ledger_static 3"])
def test_the_heap_equals_the_programs_ledger(scene, program):
    """By the preload library's own unwinder, and by uprobes."""
    said = scene.run(f"tracectl record -e heap --heap-interval 1 --buffer 16M -- {program}")
    ledger = {name: [*map(int, rest)] for name, *rest in map(str.split, said.stdout.splitlines())}
    found = collections.defaultdict(lambda: [0] * 4)
    for row in report(scene.trace, "heap")["rows"]:
        if (name := row["stack"][0]) in ledger:
            assert "work" in row["stack"][:-2] and "[truncated]" not in row["stack"], row
            figures = [row[key] for key in ("allocs", "bytes", "live_allocs", "live_bytes")]
            found[name] = [*map(sum, zip(found[name], figures))]
    assert len(ledger) == 7 and found == ledger


def endings(trace, function):
    return [end for end in dump(trace, "--kind", "call_end") if end["function"] == function]


def counts(trace):
    rows = rows_by("function", trace, "calls")
    return {name: (row["calls"], row["unreturned"]) for name, row in rows.items()}


def test_calls_have_arguments_results_and_callers(scene):
    scene.run("tracectl record --call 'outer_*' --call leaf_add --stacks -- call_shapes plain")
    assert counts(scene.trace) == {"outer_sum": (100, 0), "leaf_add": (200, 0)}
    results = [end["ret"] for end in endings(scene.trace, "outer_sum")]
    assert results == [6 * (n + 16) for n in range(100)]
    inner = dump(scene.trace, "--kind", "call")[1]
    assert [int(arg, 16) for arg in inner["args"]] == [0, 2**64 - 2, 3, 4, 5, 6]
    assert inner["stack"][:2] == ["leaf_add", "outer_sum"]


@small_pages_only
def test_loops_at_the_entry_conditional_tail_calls_and_data_among_code(scene):
    said = scene.run(
        """
        call_shapes assembly
        tracectl record -e mmap --call 'asm_*' -- call_shapes assembly
        """
    )
    untraced, traced = said.stdout.splitlines()
    assert traced == untraced
    assert counts(scene.trace) == {
        "asm_loop": (1, 0),
        "asm_maybe_tail": (2, 0),
        "asm_callee": (2, 0),
        "asm_with_data": (1, 0),
    }
    assert [end["depth"] for end in endings(scene.trace, "asm_callee")] == [1, 0]
