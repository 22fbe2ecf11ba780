"""-e heap by uprobes, on a program that allocates too often for them."""

import json
import os
import re
from pathlib import Path

from support.harness import (
    needs_root,
    recording,
    report,
    run,
    running,
    tell,
    tracectl,
    wait_until,
    workload,
)

pytestmark = needs_root

BUSY = workload("heap_busy")
TRAPS = ("-e", "heap", "--heap-method", "uprobes")
WINDOWS = 6
LOST_CHUNK = 80  # What glibc takes for the 72 bytes that a round loses.
MIB = 1 << 20


def malloc_is_trapped(pid):
    address = int(re.search(r"(\w+) \w malloc\n", run("nm", BUSY).stdout)[1], 16)
    with Path(f"/proc/{pid}/mem").open("rb") as memory, BUSY.open("rb") as file:
        base = int(Path(f"/proc/{pid}/maps").read_text().split("-")[0], 16)
        original = os.pread(file.fileno(), 4, address - base)
        while True:
            yield os.pread(memory.fileno(), 4, address) != original


def watch(trace, habit):
    """Records until the traps have gone and come back several times. Gives rounds and rows."""
    with running(BUSY, habit) as target:
        target.stdout.readline()
        trapped = malloc_is_trapped(target.pid)
        with recording(trace, *TRAPS, "-p", target.pid) as client:
            print(file=target.stdin, flush=True)
            for _ in range(WINDOWS):
                wait_until(lambda: not next(trapped), "the traps to go")
                wait_until(lambda: next(trapped), "the traps to return")
        rounds = int(tell(target).split()[0])
        trapped.close()
    assert "set only for moments" in client.messages
    heap = report(trace, "heap")
    assert heap["in_windows"] and any("Scaled up" in note for note in heap["notes"])
    return rounds, {row["caller"]: row for row in heap["rows"]}


def test_a_leak_is_named_and_no_larger_than_it_is(trace):
    rounds, rows = watch(trace, "leak")
    leak = rows["open_session"]
    assert 0 < leak["live_bytes"] <= rounds * LOST_CHUNK + 4 * MIB
    assert leak["live_bytes"] > 4 * (rows["cache_put"]["live_bytes"] + rows["render"]["live_bytes"])
    assert leak["mean_lifetime_ns"] is None
    # Eight to seven. Each has several hundred samples.
    assert 0.6 < rows["cache_put"]["allocs"] / rows["render"]["allocs"] < 2


def test_frees_between_windows_make_no_leak(trace):
    """Nearly every entry of the cache is freed unseen, and resident memory grows meanwhile."""
    _, rows = watch(trace, "maps")
    assert rows["cache_put"]["live_bytes"] < rows["cache_put"]["bytes"] / 20
    findings = json.loads(tracectl("report", "-i", trace, "--json").stdout)["findings"]
    assert not [finding for finding in findings if "live heap" in finding["text"]]


def test_the_bound_can_be_lifted(trace):
    with running(BUSY, "leak", 2000) as target:
        target.stdout.readline()
        options = [*TRAPS, "--heap-overhead", 100, "--buffer", "16M"]
        with recording(trace, *options, "-p", target.pid) as client:
            tell(target)
    assert "moments" not in client.messages and not report(trace, "heap")["in_windows"]
