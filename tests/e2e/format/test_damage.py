"""What tracectl says of files that are cut, damaged or no traces at all."""

import json
import random
import struct

import pytest
from support.harness import needs_root, record, report, tracectl, workload
from support.spec_reader import fnv1a


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    trace = tmp_path_factory.mktemp("damage") / "whole.trc"
    record(trace, "--", workload("known_calls"), input="everywhere 100\nloop 100000\n")
    return trace


def check(path, truth):
    done = tracectl("report", "syscalls", "-i", path, "--json", status=None)
    if done.returncode:
        assert done.returncode == 1 and done.stderr.count("\n") == 1
        return 0
    found = json.loads(done.stdout)
    calls = {row["name"]: row["calls"] for row in found["rows"]}
    assert all(count <= truth[name] for name, count in calls.items())
    assert calls == truth if found["complete"] else "warning" in done.stderr
    return calls.get("getppid", 0)


@needs_root
def test_cut_or_damaged_anywhere(whole, tmp_path):
    truth = {row["name"]: row["calls"] for row in report(whole, "syscalls")["rows"]}
    data, broken, chance = whole.read_bytes(), tmp_path / "broken.trc", random.Random(1)
    survivors = []
    for at in [0, 9, 20, len(data) - 1] + chance.sample(range(len(data)), 12):
        for variant in (
            data[:at],
            data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :],
            data[:at] + data[at + 300 :],
            data[:at] + bytes(4096) + data[at + 4096 :],
        ):
            broken.write_bytes(variant)
            survivors.append(check(broken, truth))
    assert any(0 < count < truth["getppid"] for count in survivors)


@needs_root
def test_every_view_takes_a_cut_trace(whole, tmp_path):
    cut = tmp_path / "cut.trc"
    cut.write_bytes(whole.read_bytes()[: whole.stat().st_size * 3 // 4])
    for view in [], ["info"], ["stat"], ["flat"], ["sched"], ["maps"]:
        assert "unfinished" in tracectl("report", *view, "-i", cut).stderr
    assert "unfinished" in tracectl("dump", "--kind", "exec", "-i", cut).stderr


NEWER = b"\x89TRACE\r\n" + struct.pack("<I", 99)


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "empty"),
        (b"#!/bin/sh\n" * 50, "not a trace"),
        (NEWER + struct.pack("<I", fnv1a(NEWER)), "upgrade"),
        (b"\x89TRACE\n" + bytes(200), "copy it in binary"),
        (b"\x89TRA", "before its first event"),
    ],
    ids=["empty", "text", "newer", "line-ends", "stub"],
)
def test_what_is_no_trace_gets_one_line(trace, content, cause):
    trace.write_bytes(content)
    done = tracectl("report", "-i", trace, status=1)
    assert cause in done.stderr and done.stderr.count("\n") == 1
