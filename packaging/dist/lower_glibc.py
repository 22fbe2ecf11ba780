#!/usr/bin/python3
"""lower_glibc.py VERSION LIBRARY COPY: copies a shared library without its need of a newer glibc.

A symbol that asked for a newer version asks for none in the copy. An older glibc, or else the
program, must then define it, which linking the program checks.
"""

import re
import struct
import sys
from pathlib import Path

SHT_GNU_VERNEED, SHT_GNU_VERSYM, VER_NDX_GLOBAL = 0x6FFFFFFE, 0x6FFFFFFF, 1
VERNEED, VERNAUX = struct.Struct("<HHIII"), struct.Struct("<IHHII")


def numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def lower(elf: bytearray, newest: list[int]) -> None:
    table, count = struct.unpack_from("<Q12xH", elf, 0x28)
    sections = [struct.unpack_from("<4xI16xQQII", elf, table + 64 * i) for i in range(count)]
    by_type = {kind: rest for kind, *rest in sections}
    need, _, strings_index, need_count = by_type[SHT_GNU_VERNEED]
    strings = sections[strings_index][1]

    dropped = set()
    for _ in range(need_count):
        revision, count, file, first, next_need = VERNEED.unpack_from(elf, need)
        kept, at = [], need + first
        for _ in range(count):
            *_, index, name, step = VERNAUX.unpack_from(elf, at)
            version = elf[strings + name : elf.index(0, strings + name)].decode()
            if version.startswith("GLIBC_") and numbers(version) > newest:
                dropped.add(index)
            else:
                kept.append(at)
            at += step
        if not kept:
            sys.exit("the library needs only versions that are too new")
        for at, following in zip(kept, [*kept[1:], kept[-1]]):
            struct.pack_into("<I", elf, at + VERNAUX.size - 4, following - at)
        # The dropped entries are skipped over, not removed.
        VERNEED.pack_into(elf, need, revision, len(kept), file, kept[0] - need, next_need)
        need += next_need

    start, size, _, _ = by_type[SHT_GNU_VERSYM]
    for at in range(start, start + size, 2):
        if struct.unpack_from("<H", elf, at)[0] in dropped:
            struct.pack_into("<H", elf, at, VER_NDX_GLOBAL)


def main(version: str, library: str, copy: str) -> None:
    elf = bytearray(Path(library).read_bytes())
    lower(elf, numbers(version))
    Path(copy).write_bytes(elf)


if __name__ == "__main__":
    main(*sys.argv[1:])
