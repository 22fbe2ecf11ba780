"""What requests add to a default recording of nginx, Postgres and redis, and reading a million."""

import contextlib
from pathlib import Path

from figures import Figure, alternate, cost
from support.harness import TRACECTL, recording, redis, report, run
from support.servers import children, nginx, postgres

WITHOUT = "cpu,syscalls,sched,mmap,faults"
ROUNDS = 7
COUNT = 50_000
MANY = 1_000_000


def cpu_ns(server):
    """Of its threads and children, with the children that it has waited for."""
    total = sum(map(int, Path(f"/proc/{server.pid}/stat").read_text().split()[15:17])) * 10**7
    for pid in (server.pid, *children(server.pid)):
        for task in Path(f"/proc/{pid}/task").glob("*"):
            with contextlib.suppress(OSError):
                total += int((task / "schedstat").read_text().split()[0])
    return total


def compare(directory, name, server, load):
    def way(events):
        def each():
            with recording(directory / f"{events}.trc", "-p", server.pid, "-e", events):
                before = cpu_ns(server)
                run(*load)
            return (cpu_ns(server) - before) / COUNT / 1000

        return each

    full = f"{WITHOUT},requests"
    us = alternate(ROUNDS, ours=way(full), without=way(WITHOUT))
    what = f"{name}: CPU time a request, beside a recording without requests"
    yield Figure(what, "us", us["ours"], us["without"], at_most=1.03)
    sizes = [(directory / f"{events}.trc").stat().st_size for events in (full, WITHOUT)]
    yield Figure(f"{name}: disk a request", "B", (sizes[0] - sizes[1]) / COUNT, at_most=8)
    rows = report(directory / f"{full}.trc", "requests")["rows"]
    yield Figure(f"{name}: requests miscounted", "", abs(COUNT - rows[0]["count"]), at_most=0)


def measure(directory):
    (directory / "page").write_text("x" * 2000)
    with nginx(directory, "keepalive_requests 1000000;") as server:
        load = ["ab", "-k", "-c", 16, "-n", COUNT, f"{server.url}/page"]
        yield from compare(directory, "nginx", server, load)
    with postgres() as server:
        pgbench = [server.programs / "pgbench", *server.address]
        run(*pgbench, "-i", "postgres")
        load = [*pgbench, "-nS", "-c", 4, "-t", COUNT // 4, "postgres"]
        yield from compare(directory, "postgres", server, load)
    with redis(directory) as server:
        load = ["redis-benchmark", "-s", server.socket, "-t", "get", "-n"]
        yield from compare(directory, "redis", server, [*load, COUNT])
        with recording(trace := directory / "many.trc", "-p", server.pid):
            run(*load, MANY)
    for what, view in (("summary", []), ("report requests", ["requests"])):
        reading = cost(TRACECTL, "report", *view, "-i", trace)
        yield Figure(f"{what} of a million requests", "s", reading.seconds, at_most=1)
        yield Figure(f"{what} of a million requests", "MB", reading.peak_mb, at_most=200)
