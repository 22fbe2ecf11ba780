"""
A scenario plants a cause in a real program, records it with no flags, and reads the first finding:

    @quick
    def test_redis_runs_a_slow_command(case):
        server = case.start(redis(case.directory))
        with case.recording(server):
            run("redis-cli", "-s", server.socket, "keys", "*")
        case.expect("cpu", "keysCommand")
"""

import contextlib
import http.server
import os
import re
import shlex
import socket
import socketserver
import threading
import time
from pathlib import Path

import pytest

from support.harness import BUILD, ROOT, need, recording, report, run, tracectl
from support.servers import children, free_port, get, listening

# Also in `make check`. Such a scenario takes a few seconds, and holds on a crowded machine.
quick = pytest.mark.quick

PROGRAMS = ROOT / "tests/corpus/programs"
PRIORITY = -15
CROWDED_SHARE = 0.05


def _cpu_pressure_seconds():
    """How long any task of this machine has waited for a CPU; 0 if the kernel does not say."""
    with contextlib.suppress(OSError):
        return int(re.search(r"total=(\d+)", Path("/proc/pressure/cpu").read_text())[1]) / 1e6
    return 0


def _tree(pid):
    return [pid, *(descendant for child in children(pid) for descendant in _tree(child))]


def favour(pid):
    """Keeps the machine's other work from being the story."""
    # An autogroup is a whole session's, and this one's is not the test's to change.
    with contextlib.suppress(OSError):
        if os.getsid(pid) != os.getsid(0):
            Path(f"/proc/{pid}/autogroup").write_text(str(PRIORITY))
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            os.setpriority(os.PRIO_PROCESS, int(task.name), PRIORITY)


def favour_tree(pid):
    for each in _tree(pid):
        favour(each)


@contextlib.contextmanager
def go_service(source, *args):
    """Its first argument is the port."""
    need("go")
    program = BUILD / "tests" / f"go-{os.getpid()}" / source.stem
    run("go", "build", "-o", program, source)
    port = free_port()
    with listening(port, program, port, *args) as server:
        program.unlink()
        program.parent.rmdir()
        yield server


@contextlib.contextmanager
def java_service(source):
    """Its argument is the port."""
    need("java")
    port = free_port()
    with listening(port, "java", source, port) as server:
        get(server.url)
        yield server


@contextlib.contextmanager
def node_service(source, *args):
    """Its first argument is the port."""
    need("node")
    port = free_port()
    with listening(port, "node", source, port, *args) as server:
        get(server.url)
        yield server


def asked(case, service, *paths):
    """A server with requests that it will never answer."""
    server = case.start(service)
    for path in paths:
        client = case.start(socket.create_connection(("127.0.0.1", server.port)))
        client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
    return server


class SlowHttp(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.2)
        self.send_response(200)
        self.send_header("Content-Length", 0)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def slow_peer(handler=SlowHttp):
    """Gives the address of a server inside this process."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield "%s:%d" % server.server_address
        finally:
            server.shutdown()


class Case(contextlib.ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.trace = directory / "trace.trc"
        self.crowded = False

    def start(self, manager):
        """Enters a context, such as a server's, for the rest of the scenario."""
        return self.enter_context(manager)

    @contextlib.contextmanager
    def recording(self, process, *options, favoured=True):
        """Records a process and its children, at a raised priority if favoured."""
        if favoured:
            favour_tree(process.pid)
        with recording(self.trace, "-p", ",".join(map(str, _tree(process.pid))), *options):
            start, pressure = time.monotonic(), _cpu_pressure_seconds()
            yield
            waited = _cpu_pressure_seconds() - pressure
            self.crowded = waited > CROWDED_SHARE * (time.monotonic() - start)

    def findings(self, planted=None):
        """All but CPU contention that was not planted, where the kernel confirms there was some."""
        self.text = tracectl("report", "-i", self.trace).stdout
        print(self.text)
        excused = "cpu_contention" if self.crowded and planted != "cpu_contention" else None
        return [f for f in report(self.trace, "summary")["findings"] if f["kind"] != excused]

    def expect(self, kind, *names, absent=()):
        """The first finding has this kind, and its text these names and none of the absent."""
        findings = self.findings(kind)
        assert findings and findings[0]["kind"] == kind, findings
        first = findings[0]
        assert all(str(name) in first["text"] for name in names), (names, first["text"])
        assert not any(str(name) in first["text"] for name in absent), (absent, first["text"])
        assert f". {kind}: " in self.text
        assert tracectl(*shlex.split(first["evidence"])[1:]).stdout
        return first

    def expect_healthy(self, busy=False):
        """There is no finding, or in a busy program none but `cpu`."""
        findings = self.findings()
        assert not [f for f in findings if not (busy and f["kind"] == "cpu")], findings
