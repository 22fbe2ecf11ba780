"""Each session in the README and the guides, run on the program and the fault that it describes."""

import contextlib
import os
import socket
import sys
import threading
import time

import pytest
from support.corpus import PROGRAMS, asked, favour_tree, go_service, java_service, quick, slow_peer
from support.harness import ROOT, daemon, need, redis, run, running, tell, workload
from support.outside import hog, last_cpu, pin
from support.servers import get, gunicorn, postgres
from support.transcripts import replay, sessions

PAGES = "README.md", *(f"docs/{name}.md" for name in ("slow", "hangs", "leaks", "spikes"))
SESSIONS = {
    (page, title): steps for page in PAGES for title, steps in sessions(ROOT / page).items()
}


@contextlib.contextmanager
def clients(action, count=1, pause=0):
    done = threading.Event()

    def client():
        while not done.wait(pause):
            action()

    threads = [threading.Thread(target=client) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


def loaded(case, service, path, **kwargs):
    server = case.start(service)
    case.start(clients(lambda: get(server.url + path), **kwargs))
    return server


def started(case, *argv):
    program = case.start(running(*argv))
    program.stdout.readline()
    print(file=program.stdin, flush=True)
    return program


def flask_with_a_slow_peer(case):
    env = {**os.environ, "PEER": f"http://{case.start(slow_peer())}/prices"}
    return loaded(case, gunicorn(PROGRAMS / "shop.py", env=env), "/price")


def flask_with_a_silent_peer(case):
    peer = case.start(socket.create_server(("127.0.0.1", 0)))
    env = {**os.environ, "PEER": f"http://127.0.0.1:{peer.getsockname()[1]}/prices"}
    return asked(case, gunicorn(PROGRAMS / "shop.py", env=env), "/price")


def java_with_a_monitor(case):
    return loaded(case, java_service(PROGRAMS / "Orders.java"), "/book", count=4)


def go_with_a_mutex(case):
    return loaded(case, go_service(PROGRAMS / "bank.go", "slow"), "/", count=4)


def postgres_with_a_row_lock(case):
    server = case.start(postgres())
    server.sql("CREATE TABLE stock AS SELECT 1 AS count")
    holder, waiter = (case.start(running(*server.client)) for _ in range(2))

    def collide():
        tell(holder, "BEGIN; UPDATE stock SET count = 2; SELECT 1;")
        print("UPDATE stock SET count = 3; SELECT 1;", file=waiter.stdin, flush=True)
        time.sleep(0.4)
        tell(holder, "COMMIT; SELECT 1;")
        waiter.stdout.readline()

    case.start(clients(collide))
    return server


def redis_listing_keys(case, pause=0.3):
    options = "--enable-debug-command", "yes", "--set-proc-title", "no"
    server = case.start(redis(case.directory, *options))
    ask = ["redis-cli", "-s", server.socket]
    run(*ask, "debug", "populate", 200_000)
    case.start(clients(lambda: run(*ask, "keys", "*9*9*9*9*9*9*x"), pause=pause))
    case.start(clients(lambda: run(*ask, "-r", 50, "-i", 0.01, "get", "key:1")))
    return server


def redis_beside_a_hog(case):
    server = redis_listing_keys(case, pause=0)
    pin(server.pid, cpu := last_cpu())
    case.start(hog(cpu))
    return server


def c_in_a_deadlock(case):
    return started(case, workload("lock_troubles"), "mutexes")


def java_in_a_deadlock(case):
    return asked(case, java_service(PROGRAMS / "Orders.java"), "/buy", "/sell")


def python_in_a_deadlock(case):
    return started(case, sys.executable, PROGRAMS / "transfers.py")


def go_with_a_mutex_that_is_kept(case):
    return asked(case, go_service(PROGRAMS / "bank.go", "stuck"), *["/"] * 3)


def python_leaking(case):
    return loaded(case, gunicorn(PROGRAMS / "visits.py"), "/leak", pause=0.02)


def c_leaking(case):
    return started(case, workload("memory_habits"), "leak")


def go_leaking(case):
    need("go")
    run("go", "build", "-o", case.directory / "sessions", PROGRAMS / "sessions.go")
    return started(case, case.directory / "sessions", "leak")


def java_leaking(case):
    return loaded(case, java_service(PROGRAMS / "Orders.java"), "/remember", pause=0.02)


SCENES = [
    pytest.param("README.md", "Tracer", flask_with_a_slow_peer, marks=quick),
    ("docs/slow.md", "Python: a request waits for another service", flask_with_a_slow_peer),
    ("docs/slow.md", "Java: threads queue for a monitor", java_with_a_monitor),
    ("docs/slow.md", "Go: handlers wait for a mutex", go_with_a_mutex),
    ("docs/slow.md", "Postgres: a query waits for a row", postgres_with_a_row_lock),
    ("docs/slow.md", "C: one command holds up an event loop", redis_listing_keys),
    ("docs/slow.md", "Something outside holds it up", redis_beside_a_hog),
    ("docs/hangs.md", "Python: a handler that never answers", flask_with_a_silent_peer),
    pytest.param("docs/hangs.md", "C: a deadlock", c_in_a_deadlock, marks=quick),
    ("docs/hangs.md", "Java: a deadlock on monitors", java_in_a_deadlock),
    ("docs/hangs.md", "Python: every thread's stack", python_in_a_deadlock),
    ("docs/hangs.md", "Go: every goroutine's stack", go_with_a_mutex_that_is_kept),
    ("docs/leaks.md", "Python: small objects", python_leaking),
    ("docs/leaks.md", "C: blocks that are never freed", c_leaking),
    ("docs/leaks.md", "Go: a slice that only grows", go_leaking),
    ("docs/leaks.md", "Java: in the heap or outside it", java_leaking),
    ("docs/spikes.md", "Keep a ring", redis_listing_keys),
    ("docs/spikes.md", "Let a trigger take the snapshot", redis_listing_keys),
]


@quick
def test_every_session_has_a_scene():
    assert {tuple(getattr(scene, "values", scene)[:2]) for scene in SCENES} == SESSIONS.keys()


@pytest.mark.parametrize("page, title, scene", SCENES)
def test_a_session_shows_what_its_page_says(case, page, title, scene):
    target = scene(case)
    favour_tree(target.pid)
    replay(
        SESSIONS[page, title], target.pid, case.directory, case.start(daemon(case.directory)).env
    )
