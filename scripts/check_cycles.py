#!/usr/bin/python3
"""Fails if modules depend on each other in a circle.

A module is a C file with the header of the same name. It depends on the modules whose headers it
includes, and on those that define the symbols that its object file uses. The arguments are the
build's folder of objects, then the objects.
"""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from check_layers import c_files, headers_of

Graph = dict[Path, set[Path]]


def add_includes(graph: Graph) -> None:
    for path in c_files():
        graph[path.with_suffix("")] |= {header.with_suffix("") for header in headers_of(path)}


def add_symbols(graph: Graph, folder: Path, objects: list[str]) -> None:
    listing = subprocess.check_output(["nm", "-g", "-A", "-P", *objects], text=True)
    definers: dict[str, Path] = {}
    uses: list[tuple[Path, str]] = []
    for line in listing.splitlines():
        file, symbol, kind = line.split()[:3]
        module = Path(file.rstrip(":")).relative_to(folder).with_suffix("")
        if kind == "U":
            uses.append((module, symbol))
        elif kind != "w":
            definers[symbol] = module
    for module, symbol in uses:
        if symbol in definers:
            graph[module].add(definers[symbol])


def reachable(graph: Graph, start: Path) -> set[Path]:
    """Through at least one other module."""
    seen: set[Path] = set()
    todo = list(graph[start] - {start})
    while todo:
        module = todo.pop()
        if module not in seen:
            seen.add(module)
            todo += graph.get(module, ())
    return seen


def describe(graph: Graph, cycle: frozenset[Path]) -> str:
    lines = ["These modules depend on each other:"]
    for module in sorted(cycle):
        used = sorted(other.name for other in graph[module] & cycle - {module})
        lines.append(f"  {module} uses {', '.join(used)}")
    return "\n".join(lines)


def main() -> None:
    graph: Graph = defaultdict(set)
    add_includes(graph)
    add_symbols(graph, Path(sys.argv[1]), sys.argv[2:])
    reach = {module: reachable(graph, module) for module in graph}
    cycles = {
        frozenset(other for other in reached if module in reach.get(other, ()))
        for module, reached in reach.items()
        if module in reached
    }
    sys.exit("\n".join(sorted(describe(graph, cycle) for cycle in cycles)) or None)


main()
