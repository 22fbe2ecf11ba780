"""-e heap on Go, against the program's own pprof profile and against known counts."""

import os
import re
from pathlib import Path

import pytest

from support.harness import ROOT, needs_root, recording, report, run, running, tell, wait_until
from support.runtimes import versions

pytestmark = [needs_root, pytest.mark.parametrize("go", versions("go", "go"))]

SOURCES = ROOT / "tests/workloads/go_heap"
MIB = 1 << 20


def go_run(go, *args):
    return run(go, *args, env={**os.environ, "CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}).stdout


def row_of(trace, function):
    rows = report(trace, "heap")["rows"]
    (row,) = [row for row in rows if row["stack"][:2] == ["main.block", function]]
    assert row["stack"][2:4] == ["main.main", "runtime.main"]
    return row


def pprof_bytes(go, profile, index, function):
    text = go_run(go, "tool", "pprof", "-traces", "-unit=B", f"-sample_index={index}", profile)
    return sum(map(int, re.findall(rf"(\d+)B +main.block.*\n +{function}\b", text)))


def test_a_stripped_program_agrees_with_pprof(go, trace, tmp_path):
    program, profile = tmp_path / "subject", tmp_path / "heap.pprof"
    go_run(go, "build", "-ldflags=-s -w", "-o", program, *sorted(SOURCES.glob("*.go")))
    with running(program, profile) as target:
        target.stdout.readline()
        tell(target)
        with recording(trace, "-e", "heap", "-p", target.pid) as client:
            assert tell(target) == "done"
    assert "warning" not in client.messages and report(trace, "heap")["method"] == "go"
    live = pprof_bytes(go, profile, "inuse_space", "main.keep")
    assert live > 64 * MIB, "it includes the round before the attach"
    assert row_of(trace, "main.keep")["live_bytes"] == pytest.approx(live, rel=0.001)


def test_sampling_is_switched_on_and_off_again(go, trace, tmp_path):
    program = tmp_path / "subject"
    go_run(go, "build", "-o", program, SOURCES / "main.go")
    address = int(re.search(r"(\w+) \w runtime.MemProfileRate\n", run("nm", program).stdout)[1], 16)
    with running(program) as target:

        def rate():
            with Path(f"/proc/{target.pid}/mem").open("rb") as memory:
                return int.from_bytes(os.pread(memory.fileno(), 8, address), "little")

        target.stdout.readline()
        assert rate() == 0
        with recording(trace, "-e", "heap", "-p", target.pid):
            wait_until(lambda: rate() == MIB // 2, "sampling to start")
            for _ in range(4):
                tell(target)
        wait_until(lambda: rate() == 0, "sampling to stop")
    # With 512 and 1,024 samples, these are over six standard deviations.
    assert row_of(trace, "main.keep")["live_bytes"] == pytest.approx(256 * MIB, rel=0.3)
    dropped = row_of(trace, "main.drop")
    assert dropped["bytes"] == pytest.approx(512 * MIB, rel=0.2) and dropped["live_bytes"] < 2 * MIB
