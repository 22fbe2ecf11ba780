"""Handlers that never answer, since before the attach or from some time after it."""

import os
import socket
import sys
import time

import pytest
from support.corpus import PROGRAMS, go_service, java_service, node_service, quick
from support.harness import dump, running
from support.servers import free_port, get, gunicorn, listening

WATCH_SECONDS = 1

# It speaks no known protocol, and has no framework. Each connection is a thread's if it has two
# arguments.
PLAIN_SERVER = """if True:
    import socket, sys, threading, time
    def settle():
        time.sleep(1000)
    def serve(connection):
        while (command := connection.recv(100)) == b"\\xf0":
            connection.send(b"\\xf1")
        settle()
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    while True:
        thread = threading.Thread(target=serve, args=listener.accept()[:1])
        thread.start() if sys.argv[2:] else thread.run()"""


class SilentPeer:
    """Accepts, and never answers."""

    def __init__(self, case):
        self.case = case
        self.listener = case.start(socket.create_server(("127.0.0.1", 0)))
        self.listener.settimeout(60)
        self.address = "%s:%d" % self.listener.getsockname()
        self.url = f"http://{self.address}/prices"

    def await_request(self):
        connection = self.case.start(self.listener.accept()[0])
        connection.recv(1000)


def connect(case, server):
    return case.start(socket.create_connection(("127.0.0.1", server.port)))


def ask(case, server, path):
    connect(case, server).sendall(f"GET {path} HTTP/1.1\r\nHost: shop\r\n\r\n".encode())


def watch(case, server, hang, since="before"):
    if since == "before":
        hang()
        time.sleep(0.3)
    with case.recording(server):
        if since == "during":
            hang()
        time.sleep(WATCH_SECONDS)


def shop(case, peer_url="", *options):
    server = case.start(
        gunicorn(PROGRAMS / "shop.py", *options, env={**os.environ, "PEER": peer_url})
    )
    get(server.url)
    return server


@pytest.mark.parametrize("since", [pytest.param("before", marks=quick), "during"])
def test_flask_hangs_on_a_peer(case, since):
    peer = SilentPeer(case)
    server = shop(case, peer.url)
    watch(case, server, lambda: (ask(case, server, "/stuck/peer"), peer.await_request()), since)
    case.expect("slow_peer", peer.address, "fetch_price", absent=["long poll"])
    assert len(case.findings()) == 1


@pytest.mark.parametrize("since", ["before", "during"])
@pytest.mark.parametrize(
    "how, kind, code",
    [("sleep", "sleep", "hibernate"), ("poll", "sleep", "back_off"), ("event", "hang", "stuck")],
)
def test_flask_hangs_by_itself(case, how, kind, code, since):
    server = shop(case, "", "--threads", 3)
    watch(case, server, lambda: ask(case, server, f"/stuck/{how}"), since)
    case.expect(kind, f"in {code}", absent=["housekeeping"])
    assert len(case.findings()) == 1


@pytest.mark.parametrize("since", ["before", "during"])
def test_a_stream_with_nothing_to_say_is_healthy(case, since):
    server = shop(case, "", "--threads", 3)
    watch(case, server, lambda: ask(case, server, "/news"), since)
    case.expect_healthy()


@pytest.mark.parametrize("since", ["before", "during"])
def test_go_hangs_on_a_peer(case, since):
    peer = SilentPeer(case)
    server = case.start(go_service(PROGRAMS / "bank.go", "fine", peer.url))
    watch(case, server, lambda: (ask(case, server, "/remote"), peer.await_request()), since)
    case.expect("slow_peer", peer.address, *["main.askPeer"] * (since == "before"))
    assert len(case.findings()) == 1


@pytest.mark.parametrize("since", ["before", "during"])
def test_go_hangs_on_a_channel(case, since):
    server = case.start(go_service(PROGRAMS / "bank.go", "fine"))
    watch(case, server, lambda: ask(case, server, "/stuck"), since)
    case.expect("hang", "main.awaitApproval", "a client has had no answer")


def test_node_hangs_on_a_peer(case):
    peer = SilentPeer(case)
    server = case.start(node_service(PROGRAMS / "gateway.js", peer.url))
    watch(case, server, lambda: (ask(case, server, "/remote"), peer.await_request()))
    case.expect("slow_peer", peer.address, "a long poll would look the same")


def test_java_hangs_in_a_sleep(case):
    server = case.start(java_service(PROGRAMS / "Orders.java"))
    watch(case, server, lambda: ask(case, server, "/stuck"))
    case.expect("sleep", "Orders.hibernate", "inside a request")


def plain_server(case, *args):
    port = free_port()
    return case.start(listening(port, sys.executable, "-c", PLAIN_SERVER, port, *args))


def converse(connection):
    for _ in range(20):
        connection.send(b"\xf0")
        connection.recv(1)


@quick
def test_a_server_of_an_unknown_protocol_hangs_and_accepts_no_more(case):
    server = plain_server(case)
    client = connect(case, server)
    converse(client)
    asked = time.monotonic_ns()
    watch(case, server, lambda: (client.send(b"\xf2"), [connect(case, server) for _ in range(3)]))
    case.expect("sleep", "in settle", "a client has had no answer")
    (queue,) = (finding for finding in case.findings() if finding["kind"] == "accept_queue")
    assert f":{server.port}] had 3 connections waiting" in queue["text"]
    (owed,) = (e for e in dump(case.trace, "--kind", "pending_socket") if e["state"] == 1)
    assert owed["socket"].endswith(f":{client.getsockname()[1]}]")
    # TCP counts in ticks, of 10 ms at most.
    assert (WATCH_SECONDS + 0.28) * 1e9 < owed["duration_ns"] < owed["time_ns"] - asked + 20e6


def test_a_thread_that_may_be_the_handler_is_named_with_doubt(case):
    server = plain_server(case, "threads")
    watch(case, server, lambda: connect(case, server).send(b"\xf2"))
    case.expect("sleep", "in settle", "may not be this thread")


@quick
def test_connections_that_were_answered_are_not_pending(case):
    server = plain_server(case, "threads")
    watch(case, server, lambda: [converse(connect(case, server)) for _ in range(20)])
    case.expect_healthy()
    assert not dump(case.trace, "--kind", "pending_socket")


def client(case, url):
    script = "import http.client as h, sys; c = h.HTTPConnection(sys.argv[1]); print(flush=True)\n"
    script += "c.request('GET', input()); c.getresponse()"
    program = case.start(running(sys.executable, "-c", script, url))
    program.stdout.readline()
    return program


@pytest.mark.parametrize("since", ["before", "during"])
def test_a_client_hangs(case, since):
    peer = SilentPeer(case)
    program = client(case, peer.address)

    def hang():
        print("/prices", file=program.stdin, flush=True)
        peer.await_request()
        time.sleep(0.3)

    watch(case, program, hang, since)
    case.expect("slow_peer", peer.address, "a long poll would look the same")


def test_a_clients_long_poll_is_healthy(case):
    peer = SilentPeer(case)
    program = client(case, peer.address)
    watch(
        case, program, lambda: print("/pods?watch=true", file=program.stdin, flush=True), "during"
    )
    case.expect_healthy()
