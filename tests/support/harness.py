"""Drives tracectl and tracerd as a user would. Shared by the tests and the benchmarks."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TRACER_BUILD", ROOT / "build"))
SANITIZER = os.environ.get("TRACER_SANITIZER", "")  # "asan" or "tsan" in make check-sanitizers.
PROGRAMS = BUILD / SANITIZER
TRACECTL = PROGRAMS / "tracectl"
TRACERD = PROGRAMS / "tracerd"
SHARED_DATA = ROOT.parent / "shared/data"

# Never the machine's own daemon: with nothing listening here, `record` starts a private one.
os.environ["TRACER_SOCKET"] = str(BUILD / "no-daemon.sock")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="recording needs root")


def unsanitized(reason):
    """Marks a test that cannot run under a sanitizer."""
    return pytest.mark.skipif(bool(SANITIZER), reason=f"not under a sanitizer: {reason}")


def need(*programs):
    """Skips the test unless all of the programs are installed."""
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def workload(name):
    return BUILD / "tests/workloads" / name


def run(*argv, status=0, **kwargs):
    """Runs a command to its end. It must give this status, unless that is None."""
    kwargs.setdefault("text", True)
    if "input" not in kwargs:
        kwargs.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([str(arg) for arg in argv], capture_output=True, **kwargs)
    assert status in (None, done.returncode), f"{argv} gave {done.returncode}: {done.stderr}"
    return done


def tracectl(*args, **kwargs):
    return run(TRACECTL, *args, **kwargs)


def record(trace, *args, **kwargs):
    """Records until the target or -d ends."""
    return tracectl("record", "-o", trace, *args, **kwargs)


def report(trace, view, *args):
    return json.loads(tracectl("report", view, *args, "-i", trace, "--json").stdout)


def rows_by(key, trace, view, *args):
    return {row[key]: row for row in report(trace, view, *args)["rows"]}


def dump(trace, *args):
    output = tracectl("dump", "-i", trace, "--json", *args).stdout
    return [json.loads(line) for line in output.split("\n") if line]


def wait_until(condition, what, timeout=30):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return result


def wait_until_asleep(*pids):
    """A server may be preempted by a client that it has just answered, before its call returns."""
    files = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/stat")]
    wait_until(lambda: all(") S " in path.read_text() for path in files), "every thread to sleep")


@contextlib.contextmanager
def running(*argv, **kwargs):
    """A process with text pipes for stdin and stdout, killed on the way out."""
    kwargs = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **kwargs}
    with subprocess.Popen([str(arg) for arg in argv], **kwargs) as process:
        try:
            yield process
        finally:
            process.kill()


def tell(process, line="go"):
    """Sends a workload one line, and returns the line that it answers with."""
    process.stdin.write(line + "\n")
    process.stdin.flush()
    return process.stdout.readline().strip()


@contextlib.contextmanager
def recording(trace, *args, status=0, program=TRACECTL, **kwargs):
    """`tracectl record`, live on entry and ended with Ctrl-C on exit. Sets .messages then."""
    argv = [program, "record", "-o", trace, *args]
    with running(*argv, stderr=subprocess.PIPE, **kwargs) as client:
        seen = ""
        while not (line := client.stderr.readline()).startswith("Recording"):
            assert line, f"record ended before it was live: {seen}"
            seen += line
        yield client
        client.send_signal(signal.SIGINT)
        client.messages = seen + line + client.stderr.read()
        assert status in (client.wait(), None), client.messages


@contextlib.contextmanager
def daemon(directory, *args, launcher=(), **kwargs):
    """A tracerd of the test's own. Pass its .env to clients."""
    socket = Path(directory) / "tracer.sock"
    argv = [TRACERD, "--socket", socket, "--state-dir", Path(directory) / "state", *args]
    if "--config" not in args:
        argv += ["--config", "/dev/null"]
    with running(*launcher, *argv, **kwargs) as process:
        process.socket = socket
        process.env = {**os.environ, "TRACER_SOCKET": str(socket)}
        wait_until(
            lambda: tracectl("status", env=process.env, status=None).returncode == 0, "tracerd"
        )
        yield process


@contextlib.contextmanager
def redis(directory, *args):
    """Debian's redis-server on a Unix socket, which is its .socket."""
    need("redis-server", "redis-cli", "redis-benchmark")
    socket = Path(directory) / "redis.sock"
    argv = ["redis-server", "--port", 0, "--unixsocket", socket, "--save", "", "--dir", directory]
    with running(*argv, *args, stdout=subprocess.DEVNULL) as server:
        server.socket = socket
        wait_until(
            lambda: "PONG" in run("redis-cli", "-s", socket, "ping", status=None).stdout, "redis"
        )
        yield server
