"""Who may read requests, what is said of those that cannot be read, and windows of a long trace."""

import sys
import time

from support.harness import needs_root, record, recording, redis, report, run, running, wait_until
from support.request_checks import counts, slowest
from support.service import ALICE, cgroup_of_our_own, machine_with

pytestmark = needs_root

CONVERSATION = """
import socket
client, server = socket.socketpair()
client.send(%r); server.recv(99)
server.send(b"HTTP/1.1 204 None\\r\\n\\r\\n"); client.recv(99)
"""
REQUEST = CONVERSATION % b"GET /own HTTP/1.1\r\n\r\n"


def test_requests_need_the_right_to_attach():
    config = f"[daemon]\nsystem_wide_group = {ALICE}\n"
    with machine_with(config) as machine, cgroup_of_our_own() as group:
        machine.ctl(ALICE, "record", "--", sys.executable, "-c", REQUEST)
        assert counts(machine.trace, "server") == {"GET /own": 1}
        whole = ["record", "--cgroup", group, "-d", "50ms"]
        assert "requests are left out" in machine.ctl(ALICE, *whole).stderr
        assert "requests" not in machine.ctl(ALICE, "report", "info").stdout
        for options in (["-e", "requests"], ["--tls"]):
            assert "no permission" in machine.refusal(ALICE, *whole, *options)


def test_what_cannot_be_followed_is_counted(trace):
    enter_twice = "import ctypes\nfor _ in 1, 2: ctypes.CDLL(None).syscall(426, -1, 0, 0, 0, 0, 0)"
    record(trace, "--", sys.executable, "-c", CONVERSATION % b"EHLO there\r\n" + enter_twice)
    result = report(trace, "requests")
    assert result["unrecognised_connections"] == 2  # Both ends are the target's.
    assert result["io_uring_calls"] == 2
    assert not result["rows"] and len(result["notes"]) == 2


def test_a_request_that_outlasts_a_rings_segments_keeps_its_start(trace, tmp_path):
    with redis(tmp_path) as server:
        cli = ["redis-cli", "-s", server.socket]
        with recording(trace, "-p", server.pid, "--ring", "64K"), running(*cli, "blpop", "k", 0):
            wait_until(lambda: "blocked_clients:1" in run(*cli, "info").stdout, "BLPOP")
            began = time.monotonic_ns()
            run("redis-benchmark", "-s", server.socket, "-t", "get", "-n", 20000)
            run(*cli, "lpush", "k", 1)
            run(*cli, "ping")
    assert 0 < counts(trace, "server")["GET"] < 20000
    (row,) = slowest(trace, 1, "--request", "BLPOP")
    assert row["outcome"] == "answered" and row["start_ns"] < began
    assert slowest(trace, 1)[0]["name"] != "BLPOP"


def test_lost_responses_are_not_taken_for_errors(trace, tmp_path):
    """The response does not fit into the kernel's buffer in one piece."""
    with redis(tmp_path) as server:
        cli = ["redis-cli", "-s", server.socket]
        with recording(trace, "-p", server.pid, "-e", "requests", "--buffer", "4k"):
            run(*cli, "set", "k", "x" * 500)
            time.sleep(0.2)
            run(*cli, "mget", *"k" * 20)
            time.sleep(0.2)
    result = report(trace, "requests")
    (row,) = (row for row in result["rows"] if row["name"] == "MGET")
    assert result["lost"] and (row["count"], row["errors"]) == (1, 0)
