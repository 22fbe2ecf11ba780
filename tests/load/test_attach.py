"""The agent against busy programs, a thousand times each; and SIGKILL at every step of it."""

import contextlib
import os
import sys
import threading

import pytest
from support.attach_checks import (
    HABITS,
    assert_survives_cycles,
    assert_survives_kills,
    code_of,
    cycle,
    needs_agent,
)
from support.harness import need, needs_root, redis, run, running, tell, workload
from support.servers import children, get, nginx, postgres

pytestmark = [needs_root, needs_agent]

CYCLES = int(os.environ.get("ATTACH_CYCLES", 1000))
SUBJECT = workload("attach_subject")
PYTHON = """if 1:
    import json, select, sys
    data = {str(i): list(range(i)) for i in range(30)}
    while True:
        assert json.loads(json.dumps(data)) == data
        if select.select([0], [], [], 0.001)[0]:
            if not sys.stdin.readline(): break
            print("intact", flush=True)"""
JAVA = """class Busy {
    public static void main(String[] arguments) throws Exception {
        new Thread(() -> { for (;;) {
            var packer = new java.util.zip.Deflater();
            packer.setInput(new byte[5000]);
            packer.finish();
            if (packer.deflate(new byte[5000]) < 10) Runtime.getRuntime().halt(1);
            packer.end();
            java.util.concurrent.locks.LockSupport.parkNanos(1000000);
        } }).start();
        for (var in = new java.util.Scanner(System.in); in.hasNextLine(); in.nextLine())
            System.out.println("intact");
        System.exit(0);
    }
}"""


@pytest.mark.parametrize("habit", HABITS)
def test_cycles(habit):
    assert_survives_cycles(habit, CYCLES)


@pytest.mark.parametrize("habit", ["sleep", "registers", "signals"])
def test_kills(habit):
    assert_survives_kills([SUBJECT, habit], 1, 1)


def test_kills_with_pythons_allocator():
    assert_survives_kills([sys.executable, "-S", "-c", PYTHON], 1, 3)


@contextlib.contextmanager
def repeated(check):
    """Calls it throughout the block, in a thread, and fails if any call has."""
    over, results = threading.Event(), []

    def loop():
        with contextlib.suppress(Exception):
            while not over.wait(0.002):
                assert check()
            results.append(check())

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
    assert results == [True]


def assert_serves_throughout(server, check):
    code = code_of(server.pid)
    with repeated(check):
        _, records, median, longest = cycle(CYCLES, server.pid, *children(server.pid))
    print(f"{records} records; pauses of {median / 1e6:.2f} ms, and at most {longest / 1e6:.2f}")
    assert records and server.poll() is None and code_of(server.pid) == code


def test_redis(tmp_path):
    script = "for i = 1, 500 do redis.call('set', i, i) end return redis.call('get', 500)"
    with redis(tmp_path) as server:
        argv = "redis-cli", "-s", server.socket, "eval", script, 0
        assert_serves_throughout(server, lambda: run(*argv).stdout == "500\n")


def test_postgres():
    query = "SELECT count(DISTINCT md5(i::text)) FROM generate_series(1, 2000) i"
    with postgres() as server, running(*server.client) as client:
        assert tell(client, "SELECT 1;") == "1"
        assert_serves_throughout(server, lambda: tell(client, query + ";") == "2000")
        assert server.sql(query) == "2000" and "terminated" not in server.log.read_text()


def test_nginx(tmp_path):
    (tmp_path / "page").write_text(text := "words " * 1000)
    with nginx(tmp_path, workers=2) as server:
        workers = children(server.pid)
        assert_serves_throughout(server, lambda: get(server.url + "/page").decode() == text)
        assert children(server.pid) == workers


@pytest.mark.parametrize("language", ["python", "java"])
def test_runtimes(tmp_path, language):
    argv = [sys.executable, "-c", PYTHON]
    if language == "java":
        need("java")
        (tmp_path / "Busy.java").write_text(JAVA)
        argv = ["java", tmp_path / "Busy.java"]
    with running(*argv) as program:
        assert tell(program) == "intact"
        assert_serves_throughout(program, lambda: tell(program) == "intact")
        program.stdin.close()
        assert program.wait() == 0
