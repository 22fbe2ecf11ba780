"""Causes outside the process. Those that need a cgroup's limits are in tests/vm/test_causes.py."""

import os
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.corpus import quick
from support.harness import need, redis, report, run, running, tell, tracectl, wait_until
from support.outside import (
    SOURCES,
    full_listener,
    hog,
    holder,
    last_cpu,
    need_disk,
    pin,
    waits_for_lock,
)
from support.servers import free_port, get, gunicorn, nginx, postgres, repeat


@pytest.fixture(scope="module")
def jobs_program(tmp_path_factory):
    need("go")
    program = tmp_path_factory.mktemp("go") / "jobs"
    run("go", "build", "-o", program, SOURCES / "jobs.go")
    return program


@pytest.fixture
def jobs(case, jobs_program):
    env = {**os.environ, "GOMAXPROCS": "4"}
    process = case.start(running(jobs_program, cwd=case.directory, env=env))
    tell(process, "")
    return process


@pytest.fixture
def ledger(case):
    need("java", "javac")
    run("javac", "-d", case.directory, SOURCES / "Ledger.java")
    process = case.start(running("java", "Ledger", "ledger.dat", cwd=case.directory))
    tell(process)
    return process


@pytest.fixture
def node(case):
    need("node")
    process = case.start(running("node", SOURCES / "client.js", cwd=case.directory))
    tell(process, "")
    return process


def shop(case, *options):
    return case.start(gunicorn(SOURCES / "shop.py", *options, cwd=case.directory))


def release_after(seconds, process):
    threading.Timer(seconds, process.stdin.close).start()


def kinds_after_first(case):
    return [finding["kind"] for finding in case.findings()[1:]]


@quick
def test_redis_shares_its_cpu_with_a_checksum(case):
    server = case.start(redis(case.directory, "--enable-debug-command", "yes"))
    run("redis-cli", "-s", server.socket, "debug", "populate", 100_000)
    pin(server.pid, cpu := last_cpu())
    with case.recording(server), hog(cpu) as rival:
        run("redis-cli", "-s", server.socket, "-r", 15, "keys", "*9*9*9*9*9*9*x")
    case.expect("cpu_contention", f"sha256sum (pid {rival.pid})", f"only CPU {cpu} of")
    whole, keys = (
        sum(row["total_ns"] for row in report(case.trace, "waits", "--by", "reason", *args)["rows"])
        for args in ([], ["--request", "KEYS"])
    )
    assert whole / 2 < keys <= whole


def test_postgres_loses_more_to_two_hogs_than_to_one(case):
    server = case.start(postgres("jit=off", "max_parallel_workers_per_gather=0"))
    pin(server.pid, cpu := last_cpu())
    session = case.start(running(*server.client))
    tell(session, "SELECT 1;")
    count = "SELECT count(*) FROM (SELECT generate_series(1, 1000000)) AS numbers;"
    with case.recording(server), hog(cpu, "md5sum"), hog(cpu, "md5sum"), hog(cpu, "sha1sum"):
        repeat(lambda: tell(session, count), 2)
    case.expect("cpu_contention", "postgres", "md5sum processes", absent=["sha1sum"])


def test_go_runs_four_threads_on_the_one_cpu_that_it_may_use(case, jobs):
    pin(jobs.pid, cpu := last_cpu())
    with case.recording(jobs):
        tell(jobs, "crunch")
    case.expect("cpu_contention", "its own threads", f"only CPU {cpu} of")


@quick
def test_redis_syncs_its_log_at_every_write(case):
    need_disk(case.directory, times_cpu=1)
    server = case.start(redis(case.directory, "--appendonly", "yes", "--appendfsync", "always"))
    with case.recording(server):
        repeat(lambda: run("redis-cli", "-s", server.socket, "-r", 200, "incr", "n"), 1)
    case.expect("disk", "to sync", "appendonly.aof", "flushAppendOnlyFile")


def test_postgres_commits_row_by_row(case):
    server = case.start(postgres())
    need_disk(server.data.parent, times_cpu=1)
    server.sql("CREATE TABLE t (n int)")
    loop = "DO $$ BEGIN FOR i IN 1..500 LOOP INSERT INTO t VALUES (i); COMMIT; END LOOP; END $$"
    with case.recording(server):
        repeat(lambda: server.sql(loop), 1)
    case.expect("disk", "to sync", "/pg_wal/0000")


@quick
def test_gunicorn_waits_more_for_a_backups_flock_than_for_its_own_sync(case):
    server = shop(case)
    backup = case.start(holder(case.directory / "stock.lock", "flock"))
    with case.recording(server):
        release_after(1, backup)
        for _ in range(5):
            get(server.url + "/checkout")
    case.expect("lock", "flock on", "stock.lock", "reserve_stock", f"(pid {backup.pid})")


def test_gunicorn_sleeps_while_sqlite_is_busy(case):
    need("sqlite3")
    server = shop(case)
    shell = case.start(running("sqlite3", case.directory / "orders.db"))
    tell(shell, "CREATE TABLE orders (n); BEGIN EXCLUSIVE; SELECT 1;")
    with case.recording(server):
        release_after(1, shell)
        get(server.url + "/order")
    case.expect("lock", "POSIX lock on", "orders.db", f"sqlite3 (pid {shell.pid})")


def test_java_waits_for_one_of_three_locked_ranges(case, ledger):
    before, culprit, after = (
        case.start(holder(case.directory / "ledger.dat", "posix", "ex", start, 50))
        for start in (50, 150, 200)
    )
    with case.recording(ledger):
        release_after(1, culprit)
        tell(ledger)
    others = [f"(pid {before.pid})", f"(pid {after.pid})"]
    case.expect("lock", "ledger.dat", "Ledger.post", f"(pid {culprit.pid})", absent=others)


def test_go_has_hung_on_an_ofd_lock_since_before_the_recording(case, jobs):
    stuck = case.start(holder(case.directory / "queue.lock", "ofd"))
    print("claim", file=jobs.stdin, flush=True)
    wait_until(lambda: waits_for_lock(jobs.pid), "the wait")
    with case.recording(jobs):
        time.sleep(1)
    case.expect("lock", "OFD lock on", "queue.lock", "main.claimQueue", f"(pid {stuck.pid})")


def test_gunicorns_queue_overflows_because_of_a_lock(case):
    server = shop(case, "--backlog", 1)
    backup = case.start(holder(case.directory / "stock.lock", "flock"))
    with case.recording(server), ThreadPoolExecutor(6) as pool:
        get(server.url)
        release_after(0.7, backup)
        list(pool.map(get, 6 * [server.url + "/reserve"]))
    case.expect("lock", "stock.lock")
    assert "accept_queue" in kinds_after_first(case)


def test_redis_has_run_out_of_descriptors(case):
    port = free_port()
    server = case.start(redis(case.directory, "--port", port, "--bind", "127.0.0.1"))
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (3, 3))
    with case.recording(server), socket.create_connection(("127.0.0.1", port)):
        time.sleep(0.5)
    case.expect("retry_loop", "accept4", "EMFILE", port)


@quick
def test_node_reconnects_to_a_port_that_refuses(case, node):
    closed = case.start(socket.socket())
    closed.bind(("127.0.0.1", 0))
    port = closed.getsockname()[1]
    with case.recording(node):
        assert tell(node, str(port)) == "gave up"
    names = [f"127.0.0.1:{port}", "ECONNREFUSED 40 times"]
    evidence = case.expect("retry_loop", *names, absent=["reload.flag"])["evidence"]
    assert tracectl(*evidence.split()[1:]).stdout.count(names[0]) == 40


def test_go_spins_on_an_empty_pipe(case, jobs):
    with case.recording(jobs):
        tell(jobs, "await")
    case.expect("retry_loop", "read on pipe", "EAGAIN", "main.awaitReply")


def test_node_connects_to_a_full_queue(case, node):
    listener = case.start(full_listener())
    port = listener.getsockname()[1]
    with case.recording(node):
        threading.Timer(0.7, lambda: listener.accept()[0].close()).start()
        assert tell(node, str(port)) == "connected"
    case.expect("slow_peer", f"127.0.0.1:{port}", "retransmits")


def test_a_busy_nginx_that_misses_a_file_at_every_request_is_healthy(case):
    need("ab")
    (case.directory / "index.html").write_text("hello")
    server = case.start(nginx(case.directory, "try_files /maintenance.html $uri =404;"))
    with case.recording(server):
        run("ab", "-k", "-c", 4, "-t", 1, server.url + "/index.html")
    case.expect_healthy(busy=True)


@quick
def test_node_watching_for_a_file_is_healthy(case, node):
    with case.recording(node):
        time.sleep(1)
    case.expect_healthy()


def test_gunicorn_with_a_lock_that_nobody_else_wants_is_healthy(case):
    server = shop(case)
    with case.recording(server):
        repeat(lambda: get(server.url + "/reserve"), 1, pause=0.02)
    case.expect_healthy()


def test_go_with_more_threads_than_cpus_is_only_busy(case, jobs):
    if len(os.sched_getaffinity(0)) < os.cpu_count():
        pytest.skip("the tests themselves are confined to some CPUs")
    with case.recording(jobs):
        tell(jobs, "crunch")
    case.expect_healthy(busy=True)
    assert "its own threads" not in case.text


def test_java_beside_a_lock_on_another_range_is_healthy(case, ledger):
    case.start(holder(case.directory / "ledger.dat", "posix", "ex", 0, 100))
    with case.recording(ledger):
        repeat(lambda: tell(ledger), 1, pause=0.05)
    case.expect_healthy()


def test_postgres_reading_from_its_cache_is_healthy(case):
    server = case.start(postgres())
    session = case.start(running(*server.client))
    tell(session, "SELECT count(*) FROM pg_class;")
    with case.recording(server):
        repeat(lambda: tell(session, "SELECT count(*) FROM pg_class;"), 1, pause=0.02)
    case.expect_healthy()
