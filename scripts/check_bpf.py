#!/usr/bin/python3
"""check_bpf.py BPFTOOL OBJECT: refuses BPF programs that are unsafe or too deep on some kernel.

The oldest kernel allows a chain of calls less stack than the newest, where mistakes are made.

A program can be preempted or interrupted by another. The kernel keeps a second run of the same
program off that CPU, except for uprobes and iterators. So:

- a uprobe's program must not get a private stack, which is one for each CPU (see bpf/uprobe.h);
- a per-CPU map belongs to one program, which is neither a uprobe's nor an iterator.
"""

import json
import struct
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

# No scratch space: these hold single words that any program may change at any time.
SHARED_ON_PURPOSE = {"cpu_states"}

# A recording loads the first of each pair in place of the second, never beside it.
ALTERNATIVES = {"on_perf_enter": "on_sys_enter", "on_perf_exit": "on_sys_exit"}

UPROBE_SECTIONS = ("uprobe", "uretprobe", "usdt")
REENTRANT_SECTIONS = (*UPROBE_SECTIONS, "iter", "syscall")
# PERCPU_HASH, PERCPU_ARRAY, LRU_PERCPU_HASH and PERCPU_CGROUP_STORAGE of enum bpf_map_type.
PER_CPU_TYPES = {5, 6, 10, 21}
SHT_SYMTAB, SHT_REL, STT_FUNC = 2, 9, 2
CALL, LOAD_ADDRESS, PSEUDO_CALL, TAIL_CALL_HELPER = 0x85, 0x18, 1, 12
MOVE, ADD, FRAME_POINTER = 0xBF, 0x07, 10
STORE_CLASSES = 2, 3
# Of Linux 6.1, which rounds each frame up.
STACK_LIMIT, FRAME_ALIGNMENT, CALL_DEPTH_LIMIT = 512, 32, 8
INSTRUCTION = struct.Struct("<BBhi")

Place = tuple[int, int]  # A section's index, and an offset in it.


@dataclass
class Function:
    name: str
    section: str
    has_tail_call: bool = False
    frame_size: int = 0
    callees: set[Place] = field(default_factory=set)
    symbols: set[str] = field(default_factory=set)


def frame_size(code: bytes) -> int:
    """The lowest place on the stack that a function uses, or takes the address of."""
    lowest, copies = -1, set()
    for op, registers, offset, immediate in INSTRUCTION.iter_unpack(code):
        to, source = registers & 0xF, registers >> 4
        if (to if op & 7 in STORE_CLASSES else source) == FRAME_POINTER:
            lowest = min(lowest, offset)
        if op == MOVE and source == FRAME_POINTER:
            copies.add(to)
        elif op == ADD and to in copies:
            lowest = min(lowest, immediate)
            copies.remove(to)
    return -(lowest // FRAME_ALIGNMENT) * FRAME_ALIGNMENT


def read_functions(elf: bytes) -> dict[Place, Function]:
    table, count, names = struct.unpack_from("<Q12xHH", elf, 0x28)
    headers = [struct.unpack_from("<II16xQQII", elf, table + 64 * i) for i in range(count)]
    contents = [elf[offset : offset + size] for _, _, offset, size, _, _ in headers]

    def string(section: int, offset: int) -> str:
        return contents[section][offset : contents[section].index(0, offset)].decode()

    symbols, relocations = [], {}
    for (_, kind, _, _, link, target), content in zip(headers, contents):
        if kind == SHT_SYMTAB:
            rows = struct.iter_unpack("<IBxHQQ", content)
            symbols = [(string(link, name), *rest) for name, *rest in rows]
        elif kind == SHT_REL:
            for offset, symbol in struct.iter_unpack("<Q4xI", content):
                relocations[target, offset] = symbol

    functions = {}
    for name, info, section, start, size in symbols:
        if info & 0xF != STT_FUNC or not size:
            continue
        function = functions[section, start] = Function(name, string(names, headers[section][0]))
        function.frame_size = frame_size(contents[section][start : start + size])
        for at in range(start, start + size, INSTRUCTION.size):
            code, registers, _, immediate = INSTRUCTION.unpack_from(contents[section], at)
            named, base_section, base = "", section, at
            if (section, at) in relocations:
                named, _, base_section, base, _ = symbols[relocations[section, at]]
            if code == CALL and registers >> 4 == PSEUDO_CALL:
                function.callees.add((base_section, base + (immediate + 1) * INSTRUCTION.size))
            elif code == CALL:
                function.has_tail_call |= immediate == TAIL_CALL_HELPER
            elif code == LOAD_ADDRESS and (section, at) in relocations:
                function.callees.add((base_section, base + immediate))  # If it is a callback.
                function.symbols.add(named)
    return functions


def per_cpu_maps(bpftool: str, path: str) -> set[str]:
    dump = subprocess.check_output([bpftool, "--json", "btf", "dump", "file", path])
    types = {each["id"]: each for each in json.loads(dump)["types"]}
    found = set()
    for section in types.values():
        for entry in section["vars"] if section["name"] == ".maps" else ():
            variable = definition = types[entry["type_id"]]
            while "members" not in definition:
                definition = types[definition["type_id"]]
            # __uint(type, N) declares a pointer to an array of N elements.
            pointer = next(
                types[m["type_id"]] for m in definition["members"] if m["name"] == "type"
            )
            if types[pointer["type_id"]]["nr_elems"] in PER_CPU_TYPES:
                found.add(variable["name"])
    return found


def symbols_reached(functions: dict[Place, Function], start: Place) -> set[str]:
    seen, pending = set(), {start}
    while pending:
        seen.add(place := pending.pop())
        pending |= (functions[place].callees & functions.keys()) - seen
    return {name for place in seen for name in functions[place].symbols}


def call_chains(functions: dict[Place, Function], start: Place) -> Iterator[list[Function]]:
    yield [functions[start]]
    for callee in functions[start].callees & functions.keys():
        yield from ([functions[start], *rest] for rest in call_chains(functions, callee))


def depth_faults(functions: dict[Place, Function], start: Place) -> Iterator[str]:
    for chain in call_chains(functions, start):
        size = sum(function.frame_size for function in chain)
        if size > STACK_LIMIT or len(chain) > CALL_DEPTH_LIMIT:
            calls = " > ".join(f"{function.name} ({function.frame_size})" for function in chain)
            yield f"{size} bytes of stack in {len(chain)} frames is too deep: {calls}"


def find_faults(functions: dict[Place, Function], scratch: set[str]) -> list[str]:
    faults: list[str] = []
    owners: dict[str, str] = {}
    for place, program in functions.items():
        if program.section == ".text":
            continue
        faults += depth_faults(functions, place)
        if program.section.startswith(UPROBE_SECTIONS) and not program.has_tail_call:
            faults.append(f"{program.name} may get a private stack: declare it with UPROBE()")
        owner = ALTERNATIVES.get(program.name, program.name)
        for name in sorted(symbols_reached(functions, place) & scratch):
            if program.section.startswith(REENTRANT_SECTIONS):
                faults.append(f"{program.name} can run twice on a CPU, but uses per-CPU {name}")
            elif owners.setdefault(name, owner) != owner:
                faults.append(f"{program.name} and {owners[name]} both use per-CPU {name}")
    return faults


def main(bpftool: str, path: str) -> int:
    scratch = per_cpu_maps(bpftool, path) - SHARED_ON_PURPOSE
    faults = find_faults(read_functions(Path(path).read_bytes()), scratch)
    for fault in faults:
        print(f"{path}: {fault} (see scripts/check_bpf.py)", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
