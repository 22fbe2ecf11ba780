"""Threads, goroutines and transactions that wait for one another."""

import queue
import sys
import time

import pytest
from support.corpus import PROGRAMS, asked, go_service, java_service, quick
from support.harness import report, running, tell, workload
from support.servers import get, gunicorn, mariadb, postgres, repeat


def watch(case, *argv):
    program = case.start(running(*argv))
    program.stdout.readline()
    with case.recording(program):
        time.sleep(1)


@quick
def test_mutexes_taken_in_two_orders(case):
    watch(case, workload("lock_troubles"), "mutexes")
    wants = "holds accounts and wants ledger in debit", "holds ledger and wants accounts in audit"
    case.expect("deadlock", *wants, absent=["tick"])
    assert len(case.findings()) == 1


@quick
def test_a_deadlock_in_a_container(case):
    unshare = "unshare", "--pid", "--fork", "--kill-child"
    watch(case, *unshare, workload("lock_troubles"), "mutexes")
    wants = "holds accounts and wants ledger in debit", "holds ledger and wants accounts in audit"
    case.expect("deadlock", *wants)


@quick
def test_rwlocks_taken_in_two_orders(case):
    watch(case, workload("lock_troubles"), "rwlocks")
    wants = "holds routes and wants peers in add_route", "holds peers and wants routes in add_peer"
    case.expect("deadlock", *wants)


def test_two_readers_that_both_want_to_write(case):
    watch(case, workload("lock_troubles"), "upgrades")
    case.expect("deadlock", "wants routes in upgrade")


def test_python_locks_taken_in_two_orders(case):
    watch(case, sys.executable, PROGRAMS / "transfers.py")
    case.expect("deadlock", "in transfer")


@quick
def test_a_convoy_behind_a_holder_that_sleeps(case):
    watch(case, workload("lock_troubles"), "convoy")
    names = "for accounts in look_up", "asleep at fetch_rates", "let go in refresh"
    finding = case.expect("lock", *names, absent=["idle_worker", "tick"])
    first, *_, last = report(case.trace, "waits", "--by", "cause")["rows"]
    assert (first["cause"], first["threads"], last["idle"]) == ("accounts", 3, True)
    assert first["total_ns"] == pytest.approx(finding["impact_ns"], rel=0.05)
    assert len(case.findings()) == 1


@quick
def test_an_idle_pool_is_no_deadlock(case):
    watch(case, workload("lock_troubles"), "pool")
    case.expect_healthy()


@quick
@pytest.mark.parametrize("attached", ["before", "during"])
def test_postgres_waits_for_a_row_lock(case, attached):
    server = case.start(postgres())
    server.sql("CREATE TABLE stock AS SELECT 1 AS count")
    holder, waiter = (case.start(running(*server.client)) for _ in range(2))
    pid = tell(holder, "BEGIN; UPDATE stock SET count = 2; SELECT pg_backend_pid();")

    def update():
        print("UPDATE stock SET count = 3; SELECT 1;", file=waiter.stdin, flush=True)

    if attached == "during":
        update()
    with case.recording(server):
        if attached == "before":
            update()
        # At 1 s the waiter wakes by itself to look for deadlocks, and would need no waking.
        time.sleep(0.6)
        tell(holder, "COMMIT; SELECT 1;")
        waiter.stdout.readline()
    case.expect("lock", "row lock", f"(tid {pid}) held it", absent=["WAL", "XLog"])


def test_mariadb_waits_for_a_row_lock(case):
    server = case.start(mariadb())
    server.sql("CREATE TABLE stock (count INT); INSERT INTO stock VALUES (1)")
    holder, waiter = (case.start(running(*server.client)) for _ in range(2))
    with case.recording(server):
        tell(holder, "BEGIN; UPDATE stock SET count = 2; SELECT 1;")
        print("UPDATE stock SET count = 3; SELECT 1;", file=waiter.stdin, flush=True)
        time.sleep(1)
        tell(holder, "COMMIT; SELECT 1;")
        waiter.stdout.readline()
    case.expect("lock", "serving UPDATE stock SET count = ?", "held it")


def test_flask_threads_share_a_lock(case):
    server = case.start(gunicorn(PROGRAMS / "shop.py", "--threads", 6))
    with case.recording(server):
        repeat(lambda: get(server.url + "/reserve"), clients=4)
    case.expect("lock", "in reserve", "recount_stock", absent=["housekeeping"])


def test_flask_threads_exhaust_a_pool(case):
    server = case.start(gunicorn(PROGRAMS / "shop.py", "--threads", 6))
    with case.recording(server):
        repeat(lambda: get(server.url + "/pooled"), clients=4)
    case.expect("lock", "in pooled", "asleep at recount_stock")


def test_goroutines_share_a_mutex(case):
    server = case.start(go_service(PROGRAMS / "bank.go", "slow"))
    with case.recording(server):
        repeat(lambda: get(server.url), clients=4)
    case.expect("lock", "mutex in main.quote", "main.refreshRates")


def test_a_goroutine_never_lets_go_of_a_mutex(case):
    """No Unlock is seen, so only the lines of the holder's function tell it from the others."""
    server = asked(
        case, go_service(PROGRAMS / "bank.go", "stuck"), "/", "/", "/stuck", "/stuck", "/stuck"
    )
    with case.recording(server):
        time.sleep(1.5)
    case.expect("lock", "mutex in main.quote", "the one that is held in main.refreshRates")


def test_of_two_goroutines_with_a_mutex_each_neither_is_called_the_holder(case):
    server = asked(case, go_service(PROGRAMS / "bank.go", "stuck"), "/", "/", "/audit")
    with case.recording(server):
        time.sleep(1.5)
    case.expect("lock", "may be one of those", "in main.refreshRates", "in main.audit")


def test_a_go_service_whose_mutex_is_held_briefly(case):
    server = case.start(go_service(PROGRAMS / "bank.go", "fine"))
    with case.recording(server):
        repeat(lambda: get(server.url), clients=4)
    case.expect_healthy(busy=True)


@pytest.mark.parametrize("path, code", [("/book", "writeBook"), ("/prices", "reprice")])
def test_java_threads_share_a_lock(case, path, code):
    server = case.start(java_service(PROGRAMS / "Orders.java"))
    with case.recording(server):
        repeat(lambda: get(server.url + path), clients=4)
    case.expect("lock", f"in Orders.{code}", "held it")


def test_java_monitors_taken_in_two_orders(case):
    server = asked(case, java_service(PROGRAMS / "Orders.java"), "/buy", "/sell")
    with case.recording(server):
        time.sleep(1)
    case.expect("deadlock", "holds", "Orders.takeBoth")


def test_postgres_sessions_that_commit_in_turn_are_not_called_idle(case):
    """Each waits a moment for the others' flush of the log, and a title is of another moment."""
    server = case.start(postgres("fsync=on", "commit_delay=1000", "commit_siblings=0"))
    server.sql("CREATE TABLE log (n int)")
    clients = queue.Queue()
    for _ in range(4):
        clients.put(case.start(running(*server.client)))

    def commit():
        client = clients.get()
        tell(client, "BEGIN; INSERT INTO log VALUES (1); COMMIT;" * 50 + "SELECT 1;")
        clients.put(client)

    with case.recording(server):
        repeat(commit, clients=4)
    (lock,) = (
        f["text"] for f in case.findings() if "XLogFlush" in f["text"] and "lock" in f["text"]
    )
    assert "; postgres processes held it" in lock
