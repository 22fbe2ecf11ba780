"""The TypeScript compiler at 999 Hz, beside V8's own profiler at the same rate."""

import json
import statistics
from pathlib import Path

from figures import Figure
from support.harness import record, run
from support.runtimes import frames_of, share_whole

TYPESCRIPT = Path("/usr/share/nodejs/typescript/lib")
ROUNDS = 5
# It times itself, since a recording's start is no part of the program's time.
TIMER = "process.on('exit', () => console.log(JSON.stringify(process.uptime())));"


def measure(directory):
    trace, source, timer = directory / "node.trc", directory / "a.ts", directory / "timer.js"
    source.write_text("export const next = (x: number[]) => x.map(y => y + 1);")
    timer.write_text(TIMER)
    tsc = ["-r", timer, TYPESCRIPT / "tsc.js", "--lib", "es2020,dom", source]
    ways = {
        "alone": lambda: run("node", *tsc, cwd=directory),
        "ours": lambda: record(trace, "-e", "cpu", "--", "node", *tsc, cwd=directory),
        "peer": lambda: run("node", "--cpu-prof", *tsc, cwd=directory),
    }
    rounds, stacks = [], []
    for _ in range(ROUNDS):
        rounds.append({name: json.loads(way().stdout) for name, way in ways.items()})
        stacks += frames_of(trace, "sample")

    def share(name):
        return statistics.median(100 * one[name] / one["alone"] for one in rounds)

    yield Figure(f"whole stacks, of {len(stacks)}", "%", 100 * share_whole(stacks), at_least=99)
    yield Figure("tsc slows by", "%", share("ours") - 100, at_most=3)
    yield Figure(
        "tsc's time of that alone, beside --cpu-prof", "%", share("ours"), share("peer"), at_most=1
    )
