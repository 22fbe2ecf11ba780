"""Who may read requests, what is said of those that cannot be read, and windows of a long trace."""

import sys
import time

import pytest
from support.harness import (
    needs_root,
    record,
    recording,
    redis,
    report,
    run,
    running,
    tracectl,
    wait_until,
)
from support.request_checks import counts, slowest
from support.servers import mariadb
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


def summary_of(trace):
    return tracectl("report", "-i", trace).stdout


def test_the_summary_says_when_tls_hid_every_request(trace):
    record(trace, "--", sys.executable, "-c", CONVERSATION % b"\x16\x03\x01\x00\x01\x01")
    assert "2 connections used TLS" in summary_of(trace)
    record(trace, "--", sys.executable, "-c", CONVERSATION % b"EHLO there\r\n")
    assert "report requests" not in summary_of(trace)


def test_quic_is_counted_as_unrecognised(trace):
    script = """if True:
        import socket
        client, server = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        server.bind(("127.0.0.1", 0))
        initial = b"\\xc0\\0\\0\\0\\1\\x08" + bytes(range(200)) * 6
        client.sendto(initial, server.getsockname())
        server.sendto(initial, server.recvfrom(2000)[1])
        client.recv(2000)"""
    record(trace, "--", sys.executable, "-c", script)
    result = report(trace, "requests")
    assert (result["rows"], result["unrecognised_connections"]) == ([], 2)


def test_a_compressed_mysql_connection_is_counted_as_unrecognised(trace):
    script = "".join(f"SELECT '{'x' * size}';" for size in range(300))
    with mariadb() as server:
        record(trace, "--", *server.client, "--skip-ssl", "--compress", input=script)
    result = report(trace, "requests")
    assert (result["rows"], result["unrecognised_connections"]) == ([], 1)


def test_socket_calls_of_a_32_bit_program_are_counted(trace, tmp_path):
    source = """int socketpair(int, int, int, int *);
        int read(int, void *, int), write(int, void *, int);
        int main(void) {
            int ends[2];
            socketpair(1, 1, 0, ends);
            return write(1, "out", 3) + write(ends[0], "ping", 4) + read(ends[1], ends, 4) != 11;
        }"""
    program = tmp_path / "old"
    if run("cc", "-m32", "-xc", "-", "-o", program, input=source, status=None).returncode:
        pytest.skip("cc cannot build 32-bit programs")
    record(trace, "--", program)
    calls = {row["name"]: row["calls"] for row in report(trace, "syscalls")["rows"]}
    assert report(trace, "requests")["socket_calls_32bit"] == 2 + calls.get("socketcall", 0)
    assert "came from 32-bit code" in summary_of(trace)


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
