"""Programs that compute."""

import re
import time

from support.corpus import PROGRAMS, go_service, java_service, node_service, quick
from support.harness import redis, run
from support.servers import get, repeat


@quick
def test_redis_lists_all_its_keys(case):
    server = case.start(redis(case.directory, "--enable-debug-command", "yes"))
    run("redis-cli", "-s", server.socket, "debug", "populate", 200_000)
    with case.recording(server):
        run("redis-cli", "-s", server.socket, "-r", 15, "keys", "*9*9*9*9*9*9*x")
    case.expect("cpu", "keysCommand")


@quick
def test_an_idle_redis_has_no_findings_and_says_so(case):
    with case.recording(case.start(redis(case.directory))):
        time.sleep(1)
    case.expect_healthy()
    assert case.crowded or case.text.startswith("No findings")


def ask_for_a_second(case, server, path):
    with case.recording(server):
        repeat(lambda: get(server.url + path), seconds=1)


def test_go_compiles_a_pattern_in_each_request(case):
    ask_for_a_second(case, case.start(go_service(PROGRAMS / "bank.go", "fine")), "/validate")
    case.expect("cpu", "main.validate used", "mostly in regexp.MustCompile")


def test_node_hashes_passwords_on_its_event_loop(case):
    ask_for_a_second(case, case.start(node_service(PROGRAMS / "gateway.js")), "/login")
    case.expect("cpu", "hashPassword < ", "mostly in pbkdf2Sync")


def test_java_collects_garbage_in_each_request(case):
    ask_for_a_second(case, case.start(java_service(PROGRAMS / "Orders.java")), "/tidy")
    case.expect("gc", "set off by System.gc() in Orders.tidy")


def test_node_hashes_passwords_in_its_pool(case):
    ask_for_a_second(case, case.start(node_service(PROGRAMS / "gateway.js")), "/signup")
    assert re.search("(?i)sha256|hmac|pbkdf2", case.expect("cpu")["text"])
