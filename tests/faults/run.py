"""Fails the Nth allocation, write or kernel call for each N, and judges every run."""

import argparse
import collections
import concurrent.futures
import fnmatch
import itertools
import random
import re
import sys
import tempfile
from pathlib import Path

from faults.injection import KINDS, Fault
from faults.readers import READERS
from faults.recorders import RECORDERS

SCENARIOS = {**READERS, **RECORDERS}


def numbers(mode, count, sample, seed):
    if mode == "sites":
        return itertools.repeat(0)
    if sample:
        return sorted(random.Random(seed).sample(range(1, count + 1), min(sample, count)))
    return range(1, count + 1)


def verdict(scenario, outcome, clean):
    outcome.check_processes(clean)
    result = scenario.judge(outcome, clean)
    return result + " (after a contained crash)" * bool(outcome.crashes())


def sweep(directory, name, role, kind, mode="once", sample=0, seed=0, only=None):
    """Gives how many there are to fail, a tally of the verdicts, and the runs that went wrong."""
    scenario = SCENARIOS[name](directory)
    clean = scenario.run(Fault(role, kind))
    assert verdict(scenario, clean, clean) == "unaffected", clean.stderr
    tally, wrong = collections.Counter(), []
    for nth in only or numbers(mode, clean.count, sample, seed):
        outcome = scenario.run(Fault(role, kind, mode, nth))
        if not outcome.failed and mode == "sites":
            break
        try:
            result = verdict(scenario, outcome, clean)
        except AssertionError as problem:
            result = "WRONG"
            what = f"{name}/{role}/{kind} --mode {mode} -n {outcome.failed}"
            wrong.append(f"{what}: {problem}\n    at {outcome.place()}\n    {outcome.stderr!r}")
        # Threads and timing make the count vary a little from run to run.
        tally[result if outcome.failed or result == "WRONG" else "not reached"] += 1
    return clean.count, tally, wrong


def sweep_in(parent, *args, **kwargs):
    return sweep(Path(tempfile.mkdtemp(dir=parent)), *args, **kwargs)


def chosen_sweeps(patterns):
    for name, scenario in SCENARIOS.items():
        for role, kind in itertools.product(getattr(scenario, "roles", ["client"]), KINDS):
            if any(fnmatch.fnmatch(f"{name}/{role}/{kind}", glob) for glob in patterns):
                yield name, role, kind


def summarize(tally, verbose):
    groups = collections.Counter()
    for result, runs in tally.items():
        groups[re.sub(r"/tmp/\S+|\d+", "_", result) if verbose else result.split(":")[0]] += runs
    return ("\n    " if verbose else ", ").join(f"{n} {text}" for text, n in groups.most_common())


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweeps", nargs="*", default=["*"], help="globs of SCENARIO/ROLE/KIND")
    parser.add_argument("--mode", choices=("once", "onward", "sites"), default="once")
    parser.add_argument("--sample", type=int, default=0, help="only this many N of each sweep")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-n", type=int, action="append", dest="only", help="only this N")
    parser.add_argument("-j", type=int, default=1, dest="jobs")
    parser.add_argument("-v", action="store_true", dest="verbose", help="list the messages")
    return parser.parse_args()


def main():
    args = parse_arguments()
    settings = {key: getattr(args, key) for key in ("mode", "sample", "seed", "only")}
    good = True
    with tempfile.TemporaryDirectory(prefix="tracer-faults-") as parent:
        with concurrent.futures.ProcessPoolExecutor(args.jobs) as pool:
            jobs = {
                pool.submit(sweep_in, parent, *which, **settings): "/".join(which)
                for which in chosen_sweeps(args.sweeps)
            }
            for job in concurrent.futures.as_completed(jobs):
                try:
                    count, tally, wrong = job.result()
                except AssertionError as problem:
                    count, tally, wrong = 0, {}, [f"{jobs[job]}, without a fault: {problem}"]
                print(f"{jobs[job]}: {sum(tally.values())} runs of {count}: ", end="")
                print(summarize(tally, args.verbose), *wrong, sep="\n", flush=True)
                good = good and not wrong
    return 0 if jobs and good else 1


if __name__ == "__main__":
    sys.exit(main())
