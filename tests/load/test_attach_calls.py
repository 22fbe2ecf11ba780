"""--call's patches against busy programs, a thousand times; and SIGKILL at every step of them."""

import itertools
import os
import sys

import pytest
from support.harness import daemon, need, needs_root, recording, redis, run, running, tell
from support.patches import (
    attach_repeatedly,
    kill_at,
    needs_patches,
    stressed,
)

pytestmark = [needs_root, needs_patches]

CYCLES = int(os.environ.get("ATTACH_CYCLES", 1000))
PYTHON = """if 1:
    import ctypes, decimal, hashlib, locale, os, re, socket, subprocess, sys, threading, time
    def work():
        text = "".join(f"{n / 7:.3f} {time.ctime(n * 9999)}" for n in range(50))
        words = sorted(re.findall("[0-9]+", text), key=locale.strxfrm)
        echoed = subprocess.run(["cat"], input=" ".join(words), text=True, capture_output=True)
        results.append(echoed.stdout + str(socket.getaddrinfo("127.0.0.1", 1)))
    for line in sys.stdin:
        results = []
        threads = [threading.Thread(target=work) for _ in range(4)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(hashlib.sha1("".join(results).encode()).hexdigest(), flush=True)"""


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.trc"


def test_cycles(trace, tmp_path):
    with daemon(tmp_path) as service, stressed() as target:
        attach_repeatedly(trace, target, CYCLES, env=service.env)


@pytest.mark.parametrize("syscall", ["ptrace", "pwrite64"])
def test_kills(trace, tmp_path, syscall):
    need("strace")
    with daemon(tmp_path) as service:
        for number in itertools.count(1, max(1, 1000 // CYCLES // 4)):
            with stressed() as target:
                if not kill_at(trace, target, syscall, number, service.env):
                    break
                attach_repeatedly(trace, target, 1, env=service.env)
    assert number > 3


def test_every_library_under_the_stress(trace):
    with stressed() as target:
        with recording(trace, "-e", "cpu", "-p", target.pid, "--call", "*") as client:
            assert tell(target) == "ok"
    assert "Patched" in client.messages


def test_all_of_libc_in_python(trace):
    with running(sys.executable, "-c", PYTHON) as python:
        expected = tell(python)
        with recording(trace, "-e", "cpu", "-p", python.pid, "--call", "*@libc") as client:
            assert tell(python) == expected
        assert tell(python) == expected and "Patched" in client.messages


def test_all_of_redis(trace, tmp_path):
    def digest(server):
        load = ["-n", 2000, "-P", 16, "-t", "set,incr,lpush,lpop,lrange_100"]
        run("redis-cli", "-s", server.socket, "flushall")
        run("redis-benchmark", "-s", server.socket, *load)
        return run("redis-cli", "-s", server.socket, "debug", "digest").stdout

    with redis(tmp_path, "--enable-debug-command", "yes") as server:
        expected = digest(server)
        with recording(trace, "-e", "cpu", "-p", server.pid, "--call", "*@redis-*") as client:
            assert digest(server) == expected
        assert digest(server) == expected and "Patched" in client.messages
