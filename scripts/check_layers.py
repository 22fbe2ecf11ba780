#!/usr/bin/python3
"""Fails if one of the given C files includes a header from a layer that is not below its own."""

import re
import sys
from pathlib import Path

# From the bottom up. A folder may include its own headers and those of earlier rows.
LAYERS: list[str] = [
    "lib/base",
    "lib/format lib/text lib/client lib/counters lib/ring lib/x86",
    "lib/model lib/memory lib/symbols lib/syscall",
    "lib/reader lib/unwind lib/calls",
    "lib/exact lib/insn",
    "lib/pt lib/stepper",
    "lib/perf lib/analysis",
    "cli/common daemon/shared",
    "cli/print daemon/writer",
    "cli/views cli/dump cli/engines cli/record cli/top daemon/collector",
    "cli/exports cli/page cli/diff daemon/server",
    "cli/commands",
    "cli/main.c daemon/main.c",
]
HEIGHTS: dict[str, int] = {name: row for row, names in enumerate(LAYERS) for name in names.split()}


def layer_of(path: Path) -> str:
    return "/".join(path.parts[:2])


def faults_in(path: Path) -> list[str]:
    own = layer_of(path)
    if own not in HEIGHTS:
        return [f"{path}: {own} is in no layer of {sys.argv[0]}"]
    faults = []
    for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
        header = next(
            (p for p in (Path(path.parts[0], name), Path("lib", name)) if p.exists()), None
        )
        used = layer_of(header) if header else own
        if used != own and HEIGHTS.get(used, len(LAYERS)) >= HEIGHTS[own]:
            faults.append(f"{path}: includes {name}, but {used} is not below {own}")
    return faults


def main() -> None:
    faults = [fault for name in sys.argv[1:] for fault in faults_in(Path(name))]
    sys.exit("\n".join(faults) or None)


main()
