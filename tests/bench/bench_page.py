"""The HTML page of a busy server's trace: its size, and how soon it opens and answers."""

import os
import random
import statistics
import time

from figures import Figure, cost
from support.browser import chromium
from support.harness import TRACECTL, recording, report, run
from support.servers import postgres

EVENTS = float(os.environ.get("BENCH_MILLION_EVENTS", 10)) * 10**6
BACKENDS = 50
# From the change until the next frame has been drawn.
SELECT = """new Promise((done) => {
  const start = performance.now();
  go({range: spanText({from: report.to * %f, to: report.to * %f})});
  requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
})"""


def record_postgres(trace):
    """Gives the number of events. Shorter runs first tell how many queries that takes."""
    with postgres("fsync=off") as server:
        pgbench = [server.programs / "pgbench", *server.address]
        run(*pgbench, "-i", "-q", "postgres")
        queries, events = 100, 0
        while events < EVENTS:
            with recording(trace, "-p", server.pid):
                run(*pgbench, "-S", "-c", BACKENDS, "-t", queries, "postgres", timeout=1800)
            rows = (list(row.values()) for row in report(trace, "info")["rows"])
            events = sum(int(n.replace(",", "")) for key, n in rows if key.endswith(" events"))
            queries = int(1.5 * queries * EVENTS / events) + 1
    return events


def measure(directory):
    trace, page, chance = directory / "t.trc", directory / "page.html", random.Random(1)
    what = f"page of {record_postgres(trace) / 1e6:.1f}M events of Postgres"
    made = cost(TRACECTL, "report", "-i", trace, "--html", page)
    yield Figure(f"{what}, time to make", "s", made.seconds)
    yield Figure(f"{what}, size", "MB", page.stat().st_size / 1e6, at_most=20)
    with chromium(directory / "chromium") as browser:
        start = time.monotonic()
        browser.open(page)
        yield Figure(f"{what}, time to open", "s", time.monotonic() - start, at_most=2)
        for tab in "flame", "functions", "requests", "syscalls":
            browser.value(f"go({{tab: '{tab}'}})")
            spans = [sorted([chance.random(), chance.random()]) for _ in range(5)]
            taken = statistics.median(browser.value(SELECT % tuple(span)) for span in spans)
            yield Figure(f"{what}, a selection in {tab}", "ms", taken, at_most=100)
