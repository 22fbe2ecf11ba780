"""tracerd as a service: its socket, its protocol, and what systemd expects of it."""

import contextlib
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time

import pytest
from support.harness import (
    SANITIZER,
    TRACERD,
    daemon,
    needs_root,
    recording,
    run,
    running,
    tell,
    tracectl,
)
from support.harness import wait_until
from support.service import (
    connect,
    counted_calls,
    descendants,
    is_complete,
    listed,
    obedient,
    one_line,
    proc_text,
    receive,
    status_field,
    write_config,
)

LIGHT = ("-e", "syscalls")


def request(**fields):
    return json.dumps({"version": 1, **fields}).encode()


def test_status_without_a_daemon_gives_the_cure():
    assert "systemctl start tracer" in one_line(tracectl("status", status=1))


def test_socket_is_exclusive_and_a_stale_one_is_replaced(tmp_path):
    with daemon(tmp_path) as first:
        assert first.socket.stat().st_mode & 0o777 == 0o660
        second = run(TRACERD, "--socket", first.socket, "--config", "/dev/null", status=1)
        assert "in use" in one_line(second)
    with daemon(tmp_path) as third:
        assert json.loads(tracectl("status", "--json", env=third.env).stdout)["pid"] == third.pid
        third.terminate()
        assert third.wait() == 0 and not third.socket.exists()
    third.socket.write_text("precious")
    run(TRACERD, "--socket", third.socket, "--config", "/dev/null", status=1)
    assert third.socket.read_text() == "precious"


def test_sockets_directory_is_open_whatever_the_umask(tmp_path):
    with daemon(tmp_path / "run", umask=0o077):
        assert (tmp_path / "run").stat().st_mode & 0o777 == 0o755


BAD_REQUESTS = [
    (b"\xff\x00garbage", "not JSON"),
    (b"[" * 60000, "not JSON"),
    (b" " * 70000, "longer than"),
    (b"[]", "lacks"),
    (request(type="status", version=2), "protocol version 2"),
    (request(type="dance"), "knows no request"),
    (request(type="status", fds=["output"]), "does not name"),
    (request(type="record"), "list of names"),
    (request(type="record", options={"events": [1]}), "list of names"),
    (request(type="record", options={"events": []}), "needs no output"),
    (request(type="record", options={"events": [], "ring": 1 << 20, "detach": "x"}), "target"),
    *[
        (request(type="record", options={"events": [], **options}), cause)
        for options, cause in [
            ({"durration": 1}, 'no option "durration"; did you mean "duration"'),
            ({"max-size": 1}, 'did you mean "max_size"'),
            ({"duration": 5e9}, '"duration" must be an integer'),
            ({"duration": -1}, '"duration" must be above 0'),
            ({"no_stacks": 1}, '"no_stacks" must be true or false'),
            ({"cpus": ["0"]}, '"cpus" must be a list of integers'),
            ({"detach": 7}, '"detach" must be a string'),
            ({"stack_size": 1}, '"stack_size" must be from 4K to 8M'),
            ({"events": ["pt"], "pt_level": "all"}, '"pt_level" takes one of user|kernel|both'),
            ({"frequency": 9, "period": 9}, 'choose one of "frequency" and "period"'),
            ({"heap_interval": 1}, '"heap_interval" needs the event heap'),
            ({"rotate_size": 1 << 20}, "only for tracer.conf"),
        ]
    ],
    (request(type="stop", name=7), "no recording"),
    *[(request(type="stop", name="x", uid=uid), "no user id") for uid in ("7", 7.0, -1, 2**32)],
    (request(type="stop", name="x", uid=None), "no recording"),
]


def test_bad_requests_get_an_error_and_leave_nothing_behind(tmp_path):
    with daemon(tmp_path) as server:
        for packet, cause in BAD_REQUESTS:
            with connect(server) as connection:
                connection.send(packet)
                assert cause in receive(connection)["message"]
        with connect(server) as connection, open(tmp_path / "passed", "w") as file:
            socket.send_fds(connection, [request(type="status")], [file.fileno()] * 253)
            assert "does not name its 253" in receive(connection)["message"]
        assert listed(server) == {}
        assert len(os.listdir(f"/proc/{server.pid}/fd")) < 16


@contextlib.contextmanager
def lingering_socket():
    """A socket whose last close waits ten minutes for a peer that does not read."""
    with socket.create_server(("127.0.0.1", 0)) as peer:
        sender = socket.create_connection(peer.getsockname())
        sender.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                sender.send(bytes(1 << 16))
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
        yield sender


@pytest.mark.parametrize(
    "packets",
    [[request(type="status")], [b"garbage"], [b""], [request(type="status"), b"never read"]],
    ids=["request", "garbage", "empty", "unread"],
)
def test_descriptor_whose_close_blocks_holds_up_no_one(tmp_path, packets):
    threads = "2" if SANITIZER == "tsan" else "1"
    with daemon(tmp_path) as server, lingering_socket() as sender:
        # Stopped, so that the daemon's is the last reference.
        server.send_signal(signal.SIGSTOP)
        wait_until(lambda: status_field(server.pid, "State") == "T", "tracerd to stop")
        with connect(server) as connection:
            for packet in packets[:-1]:
                connection.send(packet)
            socket.send_fds(connection, packets[-1:], [sender.fileno()])
            sender.close()
            server.send_signal(signal.SIGCONT)
            with contextlib.suppress(ConnectionResetError):
                while connection.recv(1 << 16):
                    pass
        tracectl("status", env=server.env, timeout=30)
        wait_until(lambda: status_field(server.pid, "Threads") == threads, "the closing to end")


def test_silent_client_holds_up_no_one_and_is_dropped(tmp_path):
    config = write_config(tmp_path, "[daemon]\nrequest_timeout = 500ms\n")
    with daemon(tmp_path, "--config", config) as server, connect(server) as silent:
        wait_until(lambda: not tracectl("status", env=server.env, status=None).returncode, "status")
        assert "in time" in receive(silent)["message"]


@needs_root
def test_unread_pipe_holds_up_no_one_and_stop_gives_up_on_it(tmp_path, trace):
    config = write_config(tmp_path, "[daemon]\nstop_timeout = 500ms\n")
    with daemon(tmp_path, "--config", config) as server, obedient() as target:
        with recording("-", *LIGHT, "-p", target.pid, env=server.env, status=1) as stuck:
            (name,) = listed(server)
            tell(target, "calls 20000")
            with recording(trace, *LIGHT, "-p", target.pid, env=server.env):
                tell(target, "calls 10")
            assert "being read" in one_line(tracectl("stop", name, env=server.env, status=1))
            stuck.wait()
        assert counted_calls(trace) == 10
        wait_until(lambda: not descendants(server.pid), "the recordings' processes to end")


@needs_root
def test_repeated_stop_does_not_put_off_the_deadline(tmp_path):
    config = write_config(tmp_path, "[daemon]\nstop_timeout = 500ms\n")
    with daemon(tmp_path, "--config", config) as server, obedient() as target:
        with recording("-", *LIGHT, "-p", target.pid, env=server.env, status=1) as stuck:
            (name,) = listed(server)
            tell(target, "calls 20000")

            def is_gone():
                with connect(server) as connection:
                    connection.send(request(type="stop", name=name))
                return stuck.poll()

            wait_until(is_gone, "the recording to be given up")


@needs_root
def test_sigterm_finishes_every_trace(tmp_path):
    attached, detached = tmp_path / "attached.trc", tmp_path / "detached.trc"
    with daemon(tmp_path) as server, obedient() as target:
        args = (*LIGHT, "-p", target.pid)
        tracectl("record", *args, "-o", detached, "--detach", "kept", env=server.env)
        with recording(attached, *args, env=server.env) as client:
            tell(target, "calls 40")
            for pid in [server.pid, *descendants(server.pid)]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)
            assert server.wait() == 0
            client.wait()
    for trace in (attached, detached):
        assert is_complete(trace) and counted_calls(trace) == 40


@needs_root
def test_idle_daemon_sleeps_and_holds_nothing(tmp_path, trace):
    with daemon(tmp_path) as server:
        tracectl("record", *LIGHT, "-o", trace, "--", "true", env=server.env)
        wait_until(lambda: not descendants(server.pid), "the recording's processes to end")

        def slept():
            before = status_field(server.pid, "voluntary_ctxt_switches")
            time.sleep(0.6)
            return status_field(server.pid, "voluntary_ctxt_switches") == before

        assert slept() or slept()
        held = [os.readlink(fd.path) for fd in os.scandir(f"/proc/{server.pid}/fd")]
        assert not [name for name in held if "bpf" in name or "perf" in name or ".trc" in name]
        assert "bpf" not in proc_text(server.pid, "maps").replace("libbpf", "")


ACTIVATE = """
import os, sys
os.dup2(int(sys.argv[1]), 3)
os.environ.update(LISTEN_FDS="1", LISTEN_PID=str(os.getpid()))
os.execv(sys.argv[2], sys.argv[2:])
"""


@contextlib.contextmanager
def unix_socket(kind, path):
    with socket.socket(socket.AF_UNIX, kind) as bound:
        bound.bind(str(path))
        bound.settimeout(30)
        yield bound


def test_activation_notification_watchdog_and_reload(tmp_path):
    path, config = tmp_path / "s", write_config(tmp_path, "[daemon]\nrecordings_per_user = 3\n")
    env = {**os.environ, "NOTIFY_SOCKET": str(tmp_path / "n"), "WATCHDOG_USEC": "200000"}

    def limit():
        status = tracectl("--socket", path, "status", "--json").stdout
        return json.loads(status)["recordings_per_user"]

    def hear(*words):
        for word in words:
            while word not in manager.recv(4096).decode():
                pass

    with unix_socket(socket.SOCK_SEQPACKET, path) as listener:
        listener.listen()
        argv = [sys.executable, "-c", ACTIVATE, listener.fileno(), TRACERD]
        argv += ["--config", config, "--socket", tmp_path / "unused"]
        options = {"env": env, "pass_fds": [listener.fileno()], "stderr": subprocess.PIPE}
        with unix_socket(socket.SOCK_DGRAM, tmp_path / "n") as manager:
            with running(*argv, **options) as server:
                hear("READY=1", "WATCHDOG=1", "WATCHDOG=1")
                assert limit() == 3
                for value in ("5", "many"):
                    config.write_text(f"[daemon]\nrecordings_per_user = {value}\n")
                    server.send_signal(signal.SIGHUP)
                    hear("RELOADING=1", "READY=1")
                    assert limit() == 5
                server.terminate()
                hear("STOPPING=1")
                assert server.wait() == 0
                assert f"{config}:2: recordings_per_user" in server.stderr.read()
    assert path.exists() and not (tmp_path / "unused").exists()


@pytest.mark.parametrize("argument", ["--nonsense", "word"])
def test_bad_usage(argument):
    assert argument in one_line(run(TRACERD, "--check-config", argument, status=2))
