"""What benchmarks measure with, and what they report."""

import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from typing import Optional


@dataclass
class Figure:
    """Ours beside a peer's. The target bounds ours / peer, or ours alone where there is no peer."""

    what: str
    unit: str
    ours: float
    peer: Optional[float] = None
    at_most: Optional[float] = None
    at_least: Optional[float] = None

    def cells(self):
        judged, peer, ratio = self.ours, "", ""
        if self.peer is not None:
            judged = self.ours / self.peer if self.peer else float("inf")
            peer, ratio = f"{self.peer:.4g} {self.unit}", f"{judged:.3g}"
        target = verdict = ""
        if self.at_most is not None:
            target, verdict = f"<= {self.at_most:g}", "met" if judged <= self.at_most else "MISSED"
        if self.at_least is not None:
            target = f">= {self.at_least:g}"
            verdict = "met" if judged >= self.at_least else "MISSED"
        return [self.what, f"{self.ours:.4g} {self.unit}", peer, ratio, target, verdict]


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def cost(*argv, **kwargs):
    """Runs a command, which must succeed, with its output thrown away."""
    # GNU time forks from a small process; a child of this one would start with its peak.
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.monotonic()
        process = subprocess.Popen(
            ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, argv)],
            **{"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **kwargs},
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
        assert status == 0, f"{argv} failed"
        return Cost(seconds, usage.ru_utime + usage.ru_stime, int(peak.read()) / 1024)


def alternate(rounds, **ways):
    """Calls each function in turn, that many times, so that drift hits all alike. Gives medians."""
    results = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            results[name].append(way())
    return {name: statistics.median(values) for name, values in results.items()}


def perf(*args):
    """A perf command line. It runs in a mount namespace of its own, where tracefs is mounted."""
    script = 'mountpoint -q $0 || mount -t tracefs none $0; exec perf "$@"'
    return ["unshare", "-m", "sh", "-c", script, "/sys/kernel/tracing", *map(str, args)]
