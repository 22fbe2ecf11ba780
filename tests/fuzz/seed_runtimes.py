"""Seeds for fuzz_runtimes.c: what each reader reads of a real program that spins."""

import os
import shutil
import struct
from pathlib import Path

from support.harness import BUILD, run, running, wait_until
from support.runtimes import listed

MAPPING, REGISTERS, STACK, PART, NOTE, FILE, MIRROR, FORK = range(2, 10)

PYTHON = """
import asyncio
async def nap(): await asyncio.sleep(999)
def spin(_):
    print(flush=True)
    while True: pass
async def main():
    tasks = [asyncio.create_task(nap()), asyncio.tasks._PyTask(nap())]
    await asyncio.sleep(0)
    sorted([1], key=spin)
asyncio.run(main())
"""
JAVA = """
class Spin {
    static volatile long total;
    static void add(int n) { for (int i = 0; i < n; i++) total += i; }
    static void turn(int n) { add(n); }
    public static void main(String[] args) {
        for (int i = 0; i < 200000; i++) turn(10);
        System.out.println();
        for (;;) turn(100000);
    }
}
"""
NODE = """
class Cart { add(n) { let sum = 0; for (let i = 0; i < n; i++) sum ^= i; return sum } }
const turn = n => new Cart().add(n)
for (let i = 0; i < 200000; i++) turn(10)
require("fs").writeSync(1, "\\n")
for (;;) turn(100000)
"""
GO = """
package main
import "fmt"
func main() {
    go func() { <-make(chan int) }()
    fmt.Println()
    for {}
}
"""
RUBY = "class Cart; def add = (puts; STDOUT.flush; loop {}); end; [1].each { Cart.new.add }"
PHP = """<?php class Cart { function add() { echo "\\n"; for (;;); } }
array_map(fn() => (new Cart)->add(), [1]);"""

# By the names in scripts/runtimes/: the program, and the source's name and text.
PROGRAMS = {
    "python": ("python3", "spin.py", PYTHON),
    "jvm": ("java", "Spin.java", JAVA),
    "node": ("node", "spin.js", NODE),
    "go": ("go", "spin.go", GO),
    "ruby": ("ruby", "spin.rb", RUBY),
    "php": ("php", "spin.php", PHP),
}


def record(kind, data=b"", address=0, length=0):
    return struct.pack("<2I2Q", kind, len(data), address, length) + data


def command(program, source):
    if program.name == "go":
        run(program, "build", "-o", source.with_suffix(""), source)
        return [source.with_suffix("")]
    if program.name == "java":
        run(program.with_name("javac"), source)
        return [program, "-Xmx32m", "-XX:+UseSerialGC", "-cp", source.parent, source.stem]
    return [program, source]


def snapshot(pid):
    """Of the first thread that is in a place where its runtime names frames."""
    for task in Path(f"/proc/{pid}/task").iterdir():
        if (task / "stat").read_text().rpartition(") ")[2][0] == "R":
            done = run(BUILD / "tests/fuzz/runtime_seed", pid, task.name, status=None, text=False)
            assert done.returncode in (0, 1), done.stderr
            if done.stdout:
                return done.stdout
    return None


def real_programs(scratch):
    for language, (name, file, text) in PROGRAMS.items():
        (scratch / file).write_text(text)
        for folder in Path("/usr"), *listed(language):
            if shutil.which(program := folder / "bin" / name):
                with running(*command(program, scratch / file)) as process:
                    process.stdout.readline()
                    yield wait_until(lambda: snapshot(process.pid), f"a seed of {program}")


def generated_code():
    """A thread in code that a perf map names, and one in code that a jitdump names."""
    code = 0x10000
    registers = struct.pack("<17Q", *[0] * 6, 0x7000, 0x7000, *[0] * 8, code + 5)
    thread = record(MAPPING, b"/runtime", 0x1000, 0x1000) + record(MAPPING, b"//anon", code, 0x1000)
    thread += record(REGISTERS, registers) + record(STACK, bytes(64), 0x7000)
    yield b"\0" + thread + record(FILE, b"10000 20 first\n10020 80 _Z6secondv\n")

    def entry(kind, body):
        return struct.pack("<2IQ", kind, 16 + len(body), 1) + body

    dump = struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 1, 0)
    dump += entry(2, struct.pack("<3Q2I", code, 1, code, 7, 0) + b"first.c\0")
    dump += entry(0, struct.pack("<2I4Q", 1, 1, code, code, 32, 0) + b"first\0" + bytes(32))
    dump += entry(1, struct.pack("<2I5Q", 1, 1, code + 64, code + 32, code + 64, 32, 1))
    yield b"\0" + thread + record(MAPPING, b"/jit-1.dump", 0x3000, 0x1000) + record(FILE, dump)


def make_all(scratch):
    """Stopping another program's thread needs root, where Yama is in force."""
    for seed in real_programs(scratch) if os.geteuid() == 0 else ():
        yield seed
        yield seed + record(MIRROR, address=1)
        yield seed + record(NOTE, bytes(64)) + record(PART, bytes(64)) + record(FORK)
    for seed in generated_code():
        yield seed
        yield seed + record(MIRROR, address=1)
