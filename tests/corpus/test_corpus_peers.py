"""Services that wait for another, or sleep, in the middle of a request; and some that do not."""

import os
import socket
import socketserver
import sys
import threading
import time

import pytest
from support.corpus import PROGRAMS, go_service, java_service, node_service, quick, slow_peer
from support.harness import redis, report, run
from support.servers import free_port, get, gunicorn, listening, mariadb, nginx, postgres, repeat


class SlowBinary(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(100)
        time.sleep(0.2)
        self.request.sendall(b"\xf0\x9f\x02")


def shop(peer_address=""):
    return gunicorn(PROGRAMS / "shop.py", env={**os.environ, "PEER": str(peer_address)})


def load(case, server, path="/", **kwargs):
    with case.recording(server):
        repeat(lambda: get(server.url + path), **kwargs)


@quick
def test_flask_calls_a_slow_service_and_naps(case):
    address = case.start(slow_peer())
    load(case, case.start(shop(f"http://{address}/prices")), "/price")
    names = address, f"pid {os.getpid()}", "GET /prices", "fetch_price", "serving GET /price"
    case.expect("slow_peer", *names)
    stall = report(case.trace, "stalls")["rows"][0]
    assert stall["duration_ns"] >= 220_000_000 and "fetch_price" in stall["stack"]
    assert address in report(case.trace, "waits", "--by", "cause")["rows"][0]["cause"]


def test_flask_calls_a_slow_service_of_an_unknown_protocol(case):
    address = case.start(slow_peer(SlowBinary))
    load(case, case.start(shop(address.split(":")[1])), "/legacy")
    case.expect("slow_peer", address, "ask_mainframe")


def test_flask_asks_redis_for_one_item_at_a_time(case):
    cache = case.start(redis(case.directory, "--enable-debug-command", "yes"))
    load(case, case.start(shop(cache.socket)), "/list")
    case.expect("slow_peer", f"pid {cache.pid}", "requests in a row", "load_item")


def test_nginx_has_a_slow_upstream(case):
    address = case.start(slow_peer())
    upstream = f"location / {{ proxy_pass http://{address}; }}"
    load(case, case.start(nginx(case.directory, upstream)), clients=3)
    case.expect("slow_peer", address)


def test_go_calls_a_slow_service(case):
    address = case.start(slow_peer())
    server = case.start(go_service(PROGRAMS / "bank.go", "fine", f"http://{address}"))
    load(case, server, "/remote", clients=3)
    case.expect("slow_peer", address)


def test_go_queues_for_its_one_connection_to_a_peer(case):
    address = case.start(slow_peer())
    server = case.start(go_service(PROGRAMS / "bank.go", "fine", f"http://{address}"))
    load(case, server, "/narrow", clients=6)
    case.expect("lock", "connection of the HTTP client in main.askInTurn")


def test_a_rare_stall_is_no_wait_for_work_without_requests_recorded(case):
    server = case.start(node_service(PROGRAMS / "gateway.js"))
    with case.recording(server, "-e", "cpu,sched", "-F", 99):
        get(server.url + "/await")
        time.sleep(4)
    first = report(case.trace, "waits", "--idle-last")["rows"][0]
    assert "awaitWorker" in first["stack"]
    cause = report(case.trace, "waits", "--by", "cause")["rows"][0]
    assert (cause["cause"], cause["idle"]) == ("futex, in awaitWorker", False)


def test_node_calls_a_slow_service(case):
    address = case.start(slow_peer())
    server = case.start(node_service(PROGRAMS / "gateway.js", f"http://{address}"))
    load(case, server, "/remote", clients=3)
    case.expect("slow_peer", address)


@quick
def test_flask_backs_off(case):
    load(case, case.start(shop()), "/retry")
    case.expect("sleep", "back_off", "GET /retry", absent=["housekeeping"])


def test_flask_runs_a_slow_program(case):
    load(case, case.start(shop()), "/invoice")
    case.expect("slow_peer", "a process, sh", "render_pdf")


def test_flask_polls_for_a_slow_program(case):
    load(case, case.start(shop()), "/patient")
    case.expect("slow_peer", "a child process", "in patient")


def test_node_runs_a_slow_program(case):
    load(case, case.start(node_service(PROGRAMS / "gateway.js")), "/convert")
    case.expect("slow_peer", "a child process", "GET /convert")


def test_a_silent_client_holds_up_a_lone_worker(case):
    server = case.start(shop())
    with case.recording(server):
        silent = socket.create_connection(("127.0.0.1", server.port))
        threading.Timer(1, silent.close).start()
        get(server.url)
    case.expect("slow_peer", "a client at 127.0.0.1")


@pytest.mark.parametrize(
    "service", [shop, lambda: go_service(PROGRAMS / "bank.go", "fine")], ids=["flask", "go"]
)
def test_a_stream_of_events_is_healthy(case, service):
    load(case, case.start(service()), "/events", seconds=0)
    case.expect_healthy()


def test_a_long_poll_is_healthy(case):
    load(case, case.start(node_service(PROGRAMS / "gateway.js")), "/poll", seconds=0)
    case.expect_healthy()


def test_flask_hands_its_work_to_a_thread_that_sleeps(case):
    load(case, case.start(shop()), "/delegated")
    case.expect("lock", "result from another thread in delegated", "asleep at back_off")


def quotes():
    port = free_port()
    return listening(port, sys.executable, PROGRAMS / "quotes.py", port)


def test_asyncio_awaits_a_pool_whose_job_sleeps(case):
    load(case, case.start(quotes()), "/legacy", clients=4)
    case.expect("sleep", "in ask_mainframe", "serving GET /legacy")


def test_asyncio_answers_at_the_tick_of_a_thread_that_is_not_to_blame(case):
    load(case, case.start(quotes()), "/next", clients=4)
    case.expect_healthy()


def test_a_server_of_an_unknown_protocol_sleeps(case):
    script = """if True:
        import socket, sys, time
        def settle():
            time.sleep(0.1)
        connection, _ = socket.create_server(("127.0.0.1", int(sys.argv[1]))).accept()
        while connection.recv(100):
            settle()
            connection.send(b"\\xf0\\x9f")"""
    port = free_port()
    server = case.start(listening(port, sys.executable, "-c", script, port))
    client = case.start(socket.create_connection(("127.0.0.1", port)))
    with case.recording(server):
        repeat(lambda: (client.send(b"\xf0\x9f"), client.recv(100)), seconds=1)
    case.expect("sleep", "in settle")


def test_java_sleeps_in_a_handler(case):
    load(case, case.start(java_service(PROGRAMS / "Orders.java")), "/throttled")
    case.expect("sleep", "Orders.throttle")


def test_go_sleeps_in_a_handler(case):
    load(case, case.start(go_service(PROGRAMS / "bank.go", "fine")), "/limited", clients=2)
    case.expect("sleep", "main.waitForQuota")


def test_node_answers_from_a_timer(case):
    load(case, case.start(node_service(PROGRAMS / "gateway.js")), "/debounced")
    case.expect("sleep", "timer", "GET /debounced")


def test_a_postgres_query_sleeps(case):
    server = case.start(postgres())
    with case.recording(server):
        server.sql("SELECT pg_sleep(1)")
    case.expect("sleep", "SELECT pg_sleep(?)")


SERVICES = {
    "flask": shop,
    "java": lambda: java_service(PROGRAMS / "Orders.java"),
    "node": lambda: node_service(PROGRAMS / "gateway.js"),
}


@pytest.mark.parametrize("pause", [0, 0.3], ids=["busy", "quiet"])
@pytest.mark.parametrize("service", SERVICES)
def test_a_healthy_service(case, service, pause):
    load(case, case.start(SERVICES[service]()), clients=2, pause=pause)
    case.expect_healthy(busy=True)


def test_nginx_has_a_quick_upstream(case):
    upstream = case.start(nginx(case.directory, "return 200;"))
    proxy = f"location / {{ proxy_pass {upstream.url}; }}"
    load(case, case.start(nginx(case.directory, proxy)), clients=2)
    case.expect_healthy(busy=True)


def test_a_redis_client_waits_for_a_job(case):
    server = case.start(redis(case.directory))
    with case.recording(server):
        run("redis-cli", "-s", server.socket, "blpop", "jobs", 1)
    case.expect_healthy()


def test_an_idle_mariadb(case):
    with case.recording(case.start(mariadb())):
        time.sleep(1.5)
    case.expect_healthy()
