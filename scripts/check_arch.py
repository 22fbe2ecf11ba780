#!/usr/bin/python3
"""Fails if code outside an arch/ folder names a register, a syscall's number or a page size."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from check_layers import c_files


class Rule(NamedTuple):
    pattern: str
    advice: str
    folders: tuple[str, ...] = ("",)


PAGE = r"(?:\b(?:409[56]|0x1000|0xfff)(?:u?l{0,2})\b|\b4 \* KIB|(?:<<|>>) 12\b)"
# Code that runs a program may use the build's __NR_ names. These folders read any machine's trace.
READERS = (
    *(f"lib/{name}/" for name in "analysis format model perfdata query reader syscall".split()),
    *(f"cli/{name}/" for name in "diff dump exports page print views".split()),
)
RULES = [
    Rule(
        # cpuid_15_eax and its like are fields of Intel PT's data, which any machine may decode.
        r"(?i)(?<![a-z0-9])(?<!15_)(?:[re][abcd]x|[re][sd]i|[re][bs]p|rip|r(?:[89]|1[0-5])"
        r"|[er]flags|[fg]s_?base)(?![a-z0-9])|(?:->|\.)(?:orig_ax|[abcd]x|[sd]i)\b",
        "an x86 register: give its role a name in the arch/ folder",
    ),
    Rule(
        r'\b(?:__)?asm(?:__)?(?: volatile)?\("[^"]+" *:|__builtin_ia32|\b_mm\d*_\w+\(',
        "an x86 instruction: wrap it in the arch/ folder",
    ),
    Rule(
        r"syscall\([1-9]|#define (?:__NR|SYS)_\w+ +\d|\bnr [=!]= [1-9]"
        r"|syscall(?:_id)?\([^()]*\) [=!]= [1-9]",
        "a syscall's number: use its name",
    ),
    Rule(
        r"(?<!syscall\()\b(?:__NR|SYS)_[a-z]",
        "this build's syscall number: ask syscall/table.h, which knows the trace's",
        READERS,
    ),
    Rule(
        rf"(?i)(?:page|align)(?!s?_limit).*{PAGE}|{PAGE}.*(?:page|align)|(?:% |& ~|& -)\(?{PAGE}"
        r"|(?<!RUN_)PAGE_SHIFT +12\b",
        "a page size: use getpagesize(), the trace's page_size or SMALLEST_PAGE_SIZE",
    ),
]


def faults_in(path: str, source: str) -> Iterator[str]:
    code = re.sub(r"/\*.*?\*/", lambda comment: "\n" * comment[0].count("\n"), source, flags=re.S)
    for rule in RULES:
        if not path.startswith(rule.folders):
            continue
        for number, line in enumerate(code.splitlines(), 1):
            if found := re.search(rule.pattern, line):
                yield f"{path}:{number}: `{found[0]}` is {rule.advice}"


def main() -> None:
    paths = [Path(name) for name in sys.argv[1:]] or c_files()
    portable = (path for path in paths if "arch" not in path.parts)
    faults = (fault for path in portable for fault in faults_in(str(path), path.read_text()))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
