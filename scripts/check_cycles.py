#!/usr/bin/python3
"""Fails if files depend on each other in a circle, by includes or by the symbols that they use.

Each argument lists the objects of one program. The page's scripts are checked too.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from check_layers import c_files, headers_of

Graph = dict[Path, set[Path]]


def include_graph() -> Graph:
    return {path: set(headers_of(path)) for path in c_files()}


def graph_of(uses: list[tuple[Path, str]], definers: dict[str, Path]) -> Graph:
    graph: Graph = defaultdict(set)
    for file, symbol in uses:
        if symbol in definers:
            graph[file].add(definers[symbol])
    return graph


def symbol_graph(objects: list[str]) -> Graph:
    listing = subprocess.check_output(["nm", "-g", "-A", "-P", *objects], text=True)
    definers: dict[str, Path] = {}
    uses: list[tuple[Path, str]] = []
    for line in listing.splitlines():
        name, symbol, kind = line.split()[:3]
        file = Path(re.sub(r".*/obj/(tool/)?|:$", "", name)).with_suffix(".c")
        if kind == "U":
            uses.append((file, symbol))
        elif kind != "w":
            definers[symbol] = file
    return graph_of(uses, definers)


def script_names(script: Path, directive: str) -> list[str]:
    """What a /* global */ or /* exported */ comment lists. ESLint keeps those complete."""
    lists = re.findall(rf"/\* {directive} (.*?)\*/", script.read_text(), re.DOTALL)
    return re.findall(r"\w+", " ".join(lists))


def script_graph() -> Graph:
    scripts = list(Path("web/page").glob("*.js"))
    return graph_of(
        [(script, name) for script in scripts for name in script_names(script, "global")],
        {name: script for script in scripts for name in script_names(script, "exported")},
    )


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
    programs = (symbol_graph(objects.split()) for objects in sys.argv[1:])
    graphs = include_graph(), script_graph(), *programs
    cycles = {text for graph in graphs for text in cycles_of(graph)}
    sys.exit("\n".join(sorted(cycles)) or None)


main()
