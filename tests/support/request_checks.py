"""What the tests of requests share."""

import sys

from support import spec_reader
from support.harness import ROOT, need, report
from support.load_checks import lost
from support.servers import free_port, listening

PARTS = ("running_ns", "runnable_ns", "blocked_ns", "queued_ns")
MS = 1_000_000


def requests(trace, role, *args):
    """The rows of one role by name, once none is lost and every row's parts add up."""
    result = report(trace, "requests", *args)
    # A kernel may skip the hook at a retransmit, of which no request is made.
    assert not result["lost"] or result["lost"] == lost(trace, "tcp_retry")
    for row in result["rows"]:
        assert row["running_ns"] is None or sum(row[part] for part in PARTS) == row["total_ns"]
    return {row["name"]: row for row in result["rows"] if row["role"] == role}


def counts(trace, role, *args):
    return {name: row["count"] for name, row in requests(trace, role, *args).items()}


def slowest(trace, count, *args):
    return report(trace, "requests", "--slowest", count, *args)["rows"]


def decompressed(trace):
    need("zstd")
    return b"".join(payload.data for *_, payload in spec_reader.chunks(trace.read_bytes()))


def scripted_server():
    """workloads/request_server.py"""
    port = free_port()
    return listening(port, sys.executable, ROOT / "tests/workloads/request_server.py", port)
