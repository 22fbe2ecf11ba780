"""Runs the benchmarks named on the command line, or all, and prints one table of their figures.

Each bench_NAME.py has a function measure(directory) that yields Figures. A missed target is
reported, and is no failure: the figures depend on the machine.
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))


def main(names):
    known = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    if unknown := set(names) - set(known):
        sys.exit(f"no benchmark {', '.join(sorted(unknown))}; there are: {', '.join(known)}")
    if os.geteuid() != 0:
        sys.exit("the benchmarks record, which needs root: sudo make bench")
    print("| Benchmark | Figure | Tracer | Peer | Ratio | Target | |")
    print("|---|---|---|---|---|---|---|")
    for name in names or known:
        with tempfile.TemporaryDirectory(prefix="tracer-bench-") as directory:
            for figure in importlib.import_module(f"bench_{name}").measure(Path(directory)):
                print(f"| {name} | {' | '.join(figure.cells())} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
