"""The CPU time that a default recording and the flight recorder add to five servers' requests.

The server has one CPU and its client another, so the server never runs out of work. The hooks'
part is a difference between neighbouring runs, and has an interval. The part of Tracer's own
processes is a ratio within one run, once they have opened the server's files.
"""

import contextlib
import functools
import os
import random
import struct
import subprocess

from figures import Figure
from overhead import (
    DEFAULT_HOOKS,
    FLIGHT_RECORDER,
    FLIGHT_RECORDER_HOOKS,
    cpu_ns,
    detached,
    empty_hooks,
    median_and_error,
    memory_mb,
)
from support import servers
from support.harness import daemon, need, running, tell, workload
from support.service import descendants

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 12))
SETTLE, SHORT, LONG = 0.05, 0.2, 2  # Seconds.
ENDING = b"the end\n"
HTTP = b"", b"GET /page HTTP/1.1\r\nHost: bench\r\nAccept: */*\r\n\r\n", ENDING
FLASK = """
import flask
app = flask.Flask("bench")

@app.route("/")
@app.route("/page")
def page():
    return flask.json.dumps([{"id": i, "name": f"item {i}"} for i in range(50)]) + "the end\\n"
"""
JAVA = """
import com.sun.net.httpserver.HttpServer;
import java.net.*;

public class Pages {
    public static void main(String[] arguments) throws Exception {
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
        var server = HttpServer.create(address, 64);
        server.setExecutor(java.util.concurrent.Executors.newFixedThreadPool(4));
        server.createContext("/", exchange -> {
            var page = new StringBuilder();
            for (int i = 0; i < 50; i++)
                page.append("item ").append(i).append('\\n');
            byte[] body = page.append("the end\\n").toString().getBytes();
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
        server.start();
    }
}
"""


@contextlib.contextmanager
def nginx(directory):
    (directory / "page").write_bytes(b"x" * 2000 + ENDING)
    with servers.nginx(directory, "keepalive_requests 1000000000;") as server:
        yield server, 32, HTTP


@contextlib.contextmanager
def postgres(directory):
    hello = struct.pack("!I", 3 << 16) + b"user\0postgres\0\0"
    query = b"SELECT name FROM items WHERE id = 4711\0"
    with servers.postgres() as server:
        server.sql("CREATE TABLE items (id int PRIMARY KEY, name text)")
        server.sql("INSERT INTO items SELECT i, 'item ' || i FROM generate_series(1, 10000) i")
        server.sql("VACUUM ANALYZE items")
        greeting, request = (struct.pack("!I", 4 + len(body)) + body for body in (hello, query))
        yield server, 4, (greeting, b"Q" + request, b"Z\0\0\0\5I")


@contextlib.contextmanager
def redis(directory):
    need("redis-server")
    port = servers.free_port()
    argv = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", directory]
    with servers.listening(port, *argv) as server:
        yield server, 50, (b"SET key value\r\n", b"*2\r\n$3\r\nGET\r\n$3\r\nkey\r\n", b"\r\n")


@contextlib.contextmanager
def gunicorn(directory):
    (directory / "pages.py").write_text(FLASK)
    with servers.gunicorn(directory / "pages.py", "--threads", 2, "--keep-alive", 600) as server:
        yield server, 4, HTTP


@contextlib.contextmanager
def jvm(directory):
    need("java")
    (directory / "Pages.java").write_text(JAVA)
    port = servers.free_port()
    options = ["-Dsun.net.httpserver.nodelay=true", "-Dsun.net.httpserver.idleInterval=600"]
    with servers.listening(port, "java", *options, directory / "Pages.java", port) as server:
        yield server, 16, HTTP


# Each with the seconds that it takes to warm up, and the target for a default recording.
SERVERS = {nginx: (0.3, 5), postgres: (0.3, 5), redis: (0.3, 10), gunicorn: (1, 5), jvm: (6, 5)}


class Load:
    def __init__(self, server, client):
        self.server, self.client = server, client
        self.pids = [server.pid, *descendants(server.pid)]

    def us_a_request(self, seconds, *others) -> list[float]:
        """The CPU time of the server, and of each other group of processes."""
        groups = [self.pids, *others]
        before = [cpu_ns(pids) for pids in groups]
        requests = int(tell(self.client, str(seconds)))
        return [(cpu_ns(pids) - ns) / requests / 1000 for pids, ns in zip(groups, before)]


@contextlib.contextmanager
def loaded(start, directory):
    cpus = sorted(os.sched_getaffinity(0))
    with start(directory) as (server, connections, texts):
        argv = [workload("load_client"), server.port, connections, *(t.hex() for t in texts)]
        with running("taskset", "-c", cpus[-1], *argv) as client:
            assert client.stdout.readline() == "ready\n"
            tell(client, str(SERVERS[start][0]))
            load = Load(server, client)
            for tid in (tid for pid in load.pids for tid in os.listdir(f"/proc/{pid}/task")):
                os.sched_setaffinity(int(tid), cpus[:1])
            yield load


def hooks_shares(load, ways):
    """A request's time, and the percent that each way adds to it, with the error."""

    def cost(way):
        with way():
            load.us_a_request(SETTLE)
            return load.us_a_request(SHORT)[0]

    shares, bare = {name: [] for name in ways}, []
    for _ in range(ROUNDS):
        order = random.sample(list(ways), len(ways))
        # Each way runs just before or just after the bare run that it is compared with.
        for first, second in zip(order[::2], order[1::2]):
            before, between, after = map(cost, (ways[first], contextlib.nullcontext, ways[second]))
            shares[first].append(100 * (before / between - 1))
            shares[second].append(100 * (after / between - 1))
            bare.append(between)
    return median_and_error(bare)[0], {name: median_and_error(x) for name, x in shares.items()}


def recorder_share(load, recording):
    """In percent of the server's time while it is recorded; and its memory."""
    with recording() as recorders:
        load.us_a_request(LONG)
        server, own = load.us_a_request(LONG, recorders)
        return 100 * own / server, memory_mb(recorders)


def server_figures(directory, tracerd, start):
    with loaded(start, directory) as load:
        record = functools.partial(detached, tracerd, load.server.pid)
        ways = {
            "default recording": functools.partial(record, "-o", directory / "server.trc"),
            "default recording's floor": functools.partial(empty_hooks, *DEFAULT_HOOKS),
            "flight recorder": functools.partial(record, *FLIGHT_RECORDER),
            "flight recorder's floor": functools.partial(empty_hooks, *FLIGHT_RECORDER_HOOKS),
        }
        us, shares = hooks_shares(load, ways)
        yield Figure(f"{start.__name__}: CPU time a request", "us", us)
        for name, target in ("default recording", SERVERS[start][1]), ("flight recorder", 1):
            (hooks, error), (floor, floor_error) = shares[name], shares[f"{name}'s floor"]
            own, memory = recorder_share(load, ways[name])
            own *= 1 + hooks / 100
            what = f"{start.__name__}, {name}"
            yield Figure(f"{what}: added (+-{error:.1f})", "%", hooks + own, at_most=target)
            yield Figure(f"{what}: of that, in Tracer's processes", "%", own)
            yield Figure(f"{what}: empty hooks add (+-{floor_error:.1f})", "%", floor)
            if name == "default recording":
                yield Figure(f"{what}: memory, with the kernel's", "MB", memory, at_most=64)


def measure(directory):
    """BENCH_SERVERS='nginx redis' chooses among them."""
    chosen = os.environ.get("BENCH_SERVERS", "").split()
    with daemon(directory, stderr=subprocess.DEVNULL) as tracerd:
        for start in SERVERS:
            if not chosen or start.__name__ in chosen:
                yield from server_figures(directory, tracerd, start)
