#!/usr/bin/python3
"""Fails if files depend on each other in a circle, by includes or by the symbols that they use.

The arguments are the build's folder of objects, then the objects.
"""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from check_layers import c_files, headers_of

Graph = dict[Path, set[Path]]


def include_graph() -> Graph:
    return {path: set(headers_of(path)) for path in c_files()}


def symbol_graph(folder: Path, objects: list[str]) -> Graph:
    graph: Graph = defaultdict(set)
    listing = subprocess.check_output(["nm", "-g", "-A", "-P", *objects], text=True)
    definers: dict[str, Path] = {}
    uses: list[tuple[Path, str]] = []
    for line in listing.splitlines():
        name, symbol, kind = line.split()[:3]
        file = Path(name.rstrip(":")).relative_to(folder).with_suffix(".c")
        if kind == "U":
            uses.append((file, symbol))
        elif kind != "w":
            definers[symbol] = file
    for file, symbol in uses:
        if symbol in definers:
            graph[file].add(definers[symbol])
    return graph


def reachable(graph: Graph, start: Path) -> set[Path]:
    seen: set[Path] = set()
    todo = list(graph[start])
    while todo:
        file = todo.pop()
        if file not in seen:
            seen.add(file)
            todo += graph.get(file, ())
    return seen


def describe(graph: Graph, cycle: frozenset[Path]) -> str:
    lines = ["These files depend on each other:"]
    for file in sorted(cycle):
        used = sorted(other.name for other in graph[file] & cycle)
        lines.append(f"  {file} uses {', '.join(used)}")
    return "\n".join(lines)


def cycles_of(graph: Graph) -> list[str]:
    reach = {file: reachable(graph, file) for file in graph}
    cycles = {
        frozenset(other for other in reached if file in reach.get(other, ()))
        for file, reached in reach.items()
        if file in reached
    }
    return sorted(describe(graph, cycle) for cycle in cycles)


def main() -> None:
    graphs = include_graph(), symbol_graph(Path(sys.argv[1]), sys.argv[2:])
    sys.exit("\n".join(text for graph in graphs for text in cycles_of(graph)) or None)


main()
