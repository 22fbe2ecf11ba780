"""Where a request's time went, in a server that spends known times in known ways."""

import contextlib
import http.client
import os
import signal
import socket
import time

import pytest

from support.harness import dump, needs_root, recording, report, rows_by, tracectl, wait_until
from support.request_checks import MS, PARTS, counts, requests, scripted_server, slowest
from support.servers import children, get, nginx

pytestmark = needs_root


@pytest.fixture(scope="module")
def server():
    with scripted_server() as process:
        yield process


@pytest.fixture(scope="module")
def peer():
    with scripted_server() as process:
        yield process


def connect(server):
    client = socket.create_connection(("127.0.0.1", server.port))
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


def send(client, *paths):
    client.sendall(b"".join(b"GET %s HTTP/1.1\r\n\r\n" % path.encode() for path in paths))


def await_answers(client, count=1):
    data = b""
    while data.count(b"\r\n\r\nok") < count:
        data += client.recv(65536)


def test_each_way_of_sending_on_a_connection_from_before_the_attach(trace, server):
    ways = ["plain", "vectors", "message", "large", "sendfile", "splice", "chunks", "missing"]
    client = http.client.HTTPConnection("127.0.0.1", server.port)

    def fetch(way):
        start = time.monotonic_ns()
        client.request("GET", f"/{way}")
        client.getresponse().read()
        return time.monotonic_ns() - start

    fetch("plain")
    with recording(trace, "-p", server.pid, "-e", "requests"):
        times = {f"GET /{way}": sum(fetch(way) for _ in range(3)) for way in ways}
        fetch("last")
    rows = requests(trace, "server")
    for name in times:
        errors = 3 * (name == "GET /missing")
        assert [rows[name][key] for key in ("count", "errors", "uncertain")] == [3, errors, 0]
        assert rows[name]["running_ns"] is None
    assert 150 * MS < rows["GET /chunks"]["total_ns"]
    assert report(trace, "requests")["notes"] == []


def test_pipelined_split_dropped_and_unanswered(trace, server):
    with recording(trace, "-p", server.pid), connect(server) as client:
        send(client, *(f"/item/{n}" for n in range(100)))
        await_answers(client, 100)
        for part in (b"GE", b"T /sp", b"lit HTTP/1.1\r", b"\n\r\n"):
            client.sendall(part)
            time.sleep(0.02)
        await_answers(client)
        with connect(server) as other:
            send(other, "/drop")
            assert not other.recv(1)
        client = connect(server)
        send(client, "/never")
        get(f"{server.url}/last")
        get(f"{server.url}/last")
    rows = requests(trace, "server")
    assert {name: (r["count"], r["errors"], r["unanswered"]) for name, r in rows.items()} == {
        "GET /item/{id}": (100, 0, 0),
        "GET /split": (1, 0, 0),
        "GET /drop": (1, 1, 0),
        "GET /never": (0, 0, 1),
        "GET /last": (2, 0, 0),
    }
    assert rows["GET /split"]["total_ns"] > 60 * MS


@pytest.fixture(scope="module")
def scenes(tmp_path_factory, server, peer):
    """A request that computes, its victim, one that sleeps, and one that waits for a peer."""
    trace = tmp_path_factory.mktemp("scenes") / "trace.trc"
    with recording(trace, "-p", server.pid), connect(server) as first, connect(server) as second:
        for client in (first, second):
            send(client, "/hello")
            await_answers(client)
        send(first, "/burn/0.3")
        time.sleep(0.05)
        sent = time.monotonic_ns()
        send(second, "/victim")
        in_socket = time.monotonic_ns()
        await_answers(second)
        await_answers(first)
        get(f"{server.url}/nap/0.2")
        get(f"{server.url}/relay?{peer.url}/nap/0.15")
        get(f"{server.url}/hello")
    return trace, (sent, in_socket)


def test_the_split_of_time(scenes):
    rows = requests(scenes[0], "server")
    assert rows["GET /burn/{id}"]["running_ns"] >= 295 * MS
    assert rows["GET /burn/{id}"]["blocked_ns"] < 5 * MS
    assert 195 * MS < rows["GET /nap/{id}"]["blocked_ns"]
    assert rows["GET /nap/{id}"]["running_ns"] < 20 * MS
    assert rows["GET /nap/{id}"]["blocked_in"] == "clock_nanosleep"
    assert rows["GET /victim"]["queued_ns"] > 200 * MS


def test_the_slowest_with_stacks_and_children(scenes, server, peer):
    trace, (sent, in_socket) = scenes
    rows = slowest(trace, 5)
    assert [row["duration_ns"] for row in rows] == sorted(r["duration_ns"] for r in rows)[::-1]
    assert all(sum(row[part] for part in PARTS) == row["duration_ns"] for row in rows)
    assert {(row["pid"], row["tid"]) for row in rows} == {(server.pid, server.pid)}
    served = {row["name"]: row for row in slowest(trace, 9) if row["role"] == "server"}
    assert "burn" in served["GET /burn/{id}"]["stack"]
    assert "nap" in served["GET /nap/{id}"]["stack"]
    assert "burn" in served["GET /victim"]["stack"]
    assert sent <= served["GET /victim"]["start_ns"] <= in_socket + MS
    relay = served["GET /relay"]
    (child,) = relay["children"]
    assert (child["name"], child["peer"]) == ("GET /nap/{id}", f"127.0.0.1:{peer.port}")
    assert 150 * MS < child["duration_ns"] < relay["duration_ns"]
    assert relay["blocked_in"] == "poll" and f"->{child['peer']}" in relay["blocked_on"]
    assert not served["GET /nap/{id}"]["children"]
    text = tracectl("report", "requests", "--slowest", 9, "-i", trace).stdout
    assert f"http to {child['peer']}: GET /nap/{{id}}" in text.split("made these requests")[1]


def test_any_view_for_one_name(scenes):
    trace = scenes[0]
    assert "burn" in rows_by("function", trace, "flat", "--request", "GET /burn/*")
    assert "burn" not in rows_by("function", trace, "flat", "--request", "GET /relay")
    assert "clock_nanosleep" in rows_by("name", trace, "syscalls", "--request", "*nap*")
    assert "clock_nanosleep" not in rows_by("name", trace, "syscalls", "--request", "GET /relay")
    waits = report(trace, "waits", "--request", "GET /relay")["rows"]
    assert waits[0]["syscall"] == "poll" and "epoll_wait" not in {row["syscall"] for row in waits}
    (thread,) = report(trace, "sched", "--request", "GET /burn/{id}")["rows"]
    burn = requests(trace, "server")["GET /burn/{id}"]
    assert thread["running_ns"] == pytest.approx(burn["running_ns"], abs=10_000)
    assert counts(trace, "server", "--request", "GET /hello") == {"GET /hello": 3}
    done = tracectl("report", "flat", "--request", "GET /other", "-i", trace, status=1)
    assert "no request is called 'GET /other'" in done.stderr
    assert "GET /burn/{id}" in tracectl("report", "-i", trace).stdout


def test_a_wait_says_which_socket_ended_it(trace, server, peer):
    with recording(trace, "-p", f"{server.pid},{peer.pid}"):
        for way in ("select", "poll", "epoll"):
            get(f"{server.url}/await/{way}/{peer.port}")
    waits = dump(trace, "--kind", "wait", "--pid", server.pid)
    ended = [w for w in waits if w["polled_file"].endswith(f"->127.0.0.1:{peer.port}]")]
    assert len({w["syscall"] for w in ended}) == 3
    sockets = {event["name"]: event for event in dump(trace, "--kind", "socket")}
    for wait in ended:
        made = sockets[wait["polled_file"]]
        assert (made["family"], made["protocol"]) == (socket.AF_INET, 6)
        assert (made["remote_address"], made["remote_port"]) == ("7f000001", peer.port)
        assert made["peer_pid"] == peer.pid


def test_a_proxy_that_reads_many_at_once_gives_each_its_own_child(trace, tmp_path, peer):
    words = ["one", "two", "three", "four", "five"]
    with nginx(tmp_path, f"location / {{ proxy_pass {peer.url}; }}") as proxy:
        (worker,) = children(proxy.pid)
        with recording(trace, "-p", proxy.pid), contextlib.ExitStack() as stack:
            clients = [stack.enter_context(connect(proxy)) for _ in words]
            for client in clients:
                client.sendall(b"GET /hello HTTP/1.1\r\nHost: h\r\n\r\n")
                await_answers(client)
            os.kill(worker, signal.SIGSTOP)
            for client, word in zip(clients, words):
                client.sendall(b"GET /%s HTTP/1.1\r\nHost: h\r\n\r\n" % word.encode())
            os.kill(worker, signal.SIGCONT)
            for client in clients:
                await_answers(client)
    served = [row for row in slowest(trace, 99) if row["role"] == "server"]
    assert len(served) == 10
    assert all([child["name"] for child in row["children"]] == [row["name"]] for row in served)


def test_a_slow_request_triggers_a_snapshot(trace, server):
    snapshot = trace.with_name("trace.trigger-1.trc")
    with recording(trace, "-p", server.pid, "--trigger", "request:GET /nap/*>150ms") as client:
        for path in ("/burn/0.16", "/nap/0.2"):
            get(server.url + path)
        wait_until(snapshot.exists, "the snapshot")
    assert "Triggered: GET /nap/{id} took" in client.messages
    assert counts(snapshot, "server") == {"GET /burn/{id}": 1, "GET /nap/{id}": 1}


def test_names_are_bounded(trace, server):
    def word(n):
        return "".join("ghijklmnop"[int(digit)] for digit in f"{n:03}")

    paths = [f"/user/{word(n)}" for n in range(300)]
    paths += [f"/deep/{word(a)}/{word(b)}" for a in range(50) for b in range(50)]
    with recording(trace, "-p", server.pid, "-e", "requests"), connect(server) as client:
        for path in ["/long" * 200, *paths]:
            send(client, path)
            await_answers(client)
    found = counts(trace, "server")
    assert sum(found.values()) == 2801 and len(found) == 2001
    assert found["GET /user/{id}"] == 200 and max(map(len, found)) == 200
    assert found["(other)"] == report(trace, "requests")["requests_beyond_names"] > 0
