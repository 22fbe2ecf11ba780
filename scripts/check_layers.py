#!/usr/bin/python3
"""Fails if a C file includes a header from a layer that is not below its own."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. A folder may include its own headers and those of earlier rows. A file's layer
# is the longest of these paths that holds it.
LAYERS: list[str] = [
    "wire lib/include",
    "bpf lib/base target/common",
    "lib/sys lib/text",
    "lib/format lib/control",
    "lib/arch",
    "lib/model lib/symbols lib/syscall lib/protocols lib/inject",
    "lib/reader lib/unwind lib/probes",
    "lib/agent lib/patch lib/query lib/runtimes lib/insn",
    "lib/insn/exact lib/insn/pt",
    "lib/insn/stepper lib/perfdata lib/analysis",
    "cli/common daemon/shared target",
    "cli/print daemon/writer",
    "cli/views cli/dump cli/engines cli/record cli/top daemon/collector",
    "cli/exports cli/page daemon/server",
    "cli/diff cli/otlp",
    "cli/commands",
    "cli/main.c daemon/main.c",
]
HEIGHTS: dict[Path, int] = {
    Path(name): row for row, names in enumerate(LAYERS) for name in names.split()
}
TOPS = sorted({layer.parts[0] for layer in HEIGHTS})


def c_files() -> list[Path]:
    return sorted(path for top in TOPS for path in Path(top).rglob("*.[ch]"))


def layer_of(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if folder in HEIGHTS), None)


def headers_of(path: Path) -> Iterator[Path]:
    """The project's headers that the file includes, as the compiler finds them."""
    roots = [path.parent, Path("lib"), Path("lib/include"), Path("."), Path(path.parts[0])]
    roots += (*Path("lib/arch").glob("*/native"), *Path(path.parts[0], "arch").glob("*"))
    for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
        yield from [root / name for root in roots if (root / name).exists()][:1]


def layer_faults(path: Path) -> Iterator[str]:
    own = layer_of(path)
    if not own:
        yield f"{path}: it is in no layer of {sys.argv[0]}"
        return
    for header in headers_of(path):
        used = layer_of(header)
        if used and used != own and HEIGHTS[used] >= HEIGHTS[own]:
            yield f"{path}: includes {header}, but {used} is not below {own}"


def main() -> None:
    sys.exit("\n".join(fault for path in c_files() for fault in layer_faults(path)) or None)


if __name__ == "__main__":
    main()
