"""seeds.py DIRECTORY: makes each target's seeds in DIRECTORY/NAME, and its words in NAME.dict."""

import json
import re
import shutil
import struct
import sys
import tempfile
from pathlib import Path

import seed_protocols
import seed_runtimes
import seed_traces
from support import spec_reader
from support.harness import ROOT, run
from seed_traces import SUBJECT, sized
from support.varints import counted, varint

SIZE_LIMIT = 32768
COMMAND_LIMIT = 64
EDGES = [
    0,
    1,
    2**31 - 1,
    2**31,
    2**32 - 1,
    2**32,
    2**53,
    2**63 - 1,
    2**63,
    2**64 - 4096,
    2**64 - 1,
]
PID = 100


def words(*numbers):
    return struct.pack(f"<{len(numbers)}Q", *(number % 2**64 for number in numbers))


def with_each_command(bodies):
    for n, body in enumerate(bodies):
        for command in range(COMMAND_LIMIT):
            yield bytes([command, (command + n) % 2 * 8]) + body
        yield bytes([0, 128]) + body


def messages():
    def line(who, type_, fds=(), **keys):
        body = json.dumps({"version": 1, "type": type_, **({"fds": fds} if fds else {}), **keys})
        return f"{who}{len(fds)}{body}\n".encode()

    watch = [{"name": "w", "addr": 4096, "size": 8}]
    plain = {"events": ["cpu"], "frequency": 99, "buffer": 2**20, "syscalls": ["%file", "!open*"]}
    ring = {
        "events": ["pt"],
        "ring": 2**20,
        "detach": "web",
        "trigger": ["f>1ms"],
        "watch": watch,
    }
    started, progress = line("k", "started"), line("k", "progress", events=1, lost=0)
    for first, second in "ab", "cd", "ca", "ce":
        yield line(first, "status") + line(second, "list")
        recording = line(first, "record", ["output", "process"], options=plain) + started
        yield recording + progress + line(second, "list") + line(first, "stop")
        yield recording + line("k", "warning", text="t") + line("k", "error", errno=5, message="m")
        yield line(first, "record", ["output", "cgroup"], options=plain) + started + progress
        yield line(first, "record", ["output"], options={**plain, "all": True})
        detached = line(first, "record", ["thread"], options=ring, tids=[1]) + started
        saved = line("k", "saved", ticket=2, bytes=1)
        yield detached + line(second, "snapshot", ["output"], name="web", uid=0) + saved
        ended = line("k", "finished", reason="stopped") + b"x0\n"
        yield detached + line(second, "stop", name="web", keep=True) + ended
        yield detached + ended + line(second, "snapshot", name="web") + line(first, "list")


def options():
    example = (ROOT / "packaging/tracer.conf").read_bytes()
    yield b"c" + re.sub(rb"^#( .*\n)?", b"", example, flags=re.M)
    yield b"c[recording a]\ncgroup = /b\ncpus = 0-3,5\nperiod = 9\nbuffer = 1M\nrotate_size = 2M\n"
    yield b"w--pid\n1,3-5\n--heap-interval=1.5M\n--slower-than\n1h30m\n--syscalls\na, b\nc\n--\nd"
    for value in "0x10", "1.5 GiB", "1h30m", "1,8-11", "f*@libc", "r1a8", "2.5%":
        yield b"v" + value.encode()
    yield from (b"scall:f*@libc>5ms", b"smark:a", b"s!%file")
    yield "v+heap é\u202e漢\x1b</script>\U0001f600".encode()


def go_table(text):
    """Go 1.20's table, for two functions."""
    names, files, values = b"main.f\0runtime.mcall\0", b"a.go\0", b"\0" + varint(2, 8, 16, 24, 0)
    index = struct.pack("<6I", 0, 24, 32, 68, 64, 0)
    records = [struct.pack("<10I4B", 0, n, 0, 0, 1, 1, 1, 0, 0, 1, 0, n // 3, 0, 0) for n in (0, 7)]
    parts = [names, bytes(8), files, values, index + b"".join(records)]
    offsets = [72 + sum(map(len, parts[:n])) for n in range(len(parts))]
    return (
        struct.pack("<2I", 0xFFFFFFF1, 0x08010000) + words(2, 1, text, *offsets) + b"".join(parts)
    )


def symbols(directory):
    yield b"m1000 20 JS:*f a.js:1\n1010 40 _ZN1a1bEv\r\n0x2000 0x10\tg\n"
    yield b"kffffffff81000000 T _text\nffffffff81000010 t __pfx_f\nffffffff81000020 t f\t[m]\n"
    yield b"e" + SUBJECT.read_bytes()
    table, copy = directory / "table", directory / "copy"
    table.write_bytes(go_table(struct.unpack_from("<Q", SUBJECT.read_bytes(), 24)[0] - 32))
    run("objcopy", "--strip-all", f"--add-section=.gopclntab={table}", SUBJECT, copy)
    yield b"e" + copy.read_bytes()
    for flags in [], ["-m32"], ["-g", "-Wl,-z,ibtplt,-z,now"]:
        argv = "gcc", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro", *flags
        run(*argv, "-xc", "-", "-o", copy, input="int g(void); int f(void) { return g() + 1; }")
        yield b"e" + copy.read_bytes()
    name = counted(b"f\0")
    description = varint(1, 4096, 4090) + counted(b"\x90") + name + name + varint(7)
    replies = description * 3, varint(1, 2, 3, 1) + name, varint(1) + counted(b"\x90\xc3"), b"id"
    yield b"r" + b"".join(sized(b"\1" + reply) for reply in replies)


def unwind():
    """Rules as lib/symbols/rules.h has them, over code that is all calls."""
    code, stack = 0x10000, 0x7000
    by_offset = varint(0, 1, 7, 32, 6, 0, 31, 16, 0, 15)
    expression = counted(varint(0x77, 8, 0, 0x38, 0, 0, 0x22, 0, 0))
    by_expression = varint(1, 2) + expression + varint(16, 3) + counted(varint(0x77, 8, 0))
    rules = [by_offset, by_expression, b"", varint(3), varint(2)]
    rows = b"".join(varint(100) + counted(rule) for rule in rules)
    block = b"\1" + counted(b"\xe8\0\0\0\0" * 208) + rows
    frames = words(*(n for i in range(5) for n in (stack + 16 * i + 16, code + 100 * i + 52)))
    for flags in range(4):
        for ip in 5, 105, 205, 305, 0x1005:
            registers = words(*[0] * 6, stack, stack, *[0] * 8, code + ip)
            pieces = words(stack) + sized(frames[:44]) + words(stack + 44) + sized(frames[44:])
            yield bytes([flags]) + registers + pieces + sized(block)


def ring_record(kind, *fields):
    """A field that is bytes goes behind the others, as a span."""
    start, tail, numbers = 24 + 8 * len(fields), b"", []
    for field in fields:
        is_span = isinstance(field, bytes)
        numbers.append(start + len(tail) << 32 | len(field) if is_span else field)
        tail += field if is_span else b""
    return struct.pack("<Q2I2HI", 9, PID, PID, kind, 0, start + len(tail)) + words(*numbers) + tail


def rings():
    def heap(*record):
        return b"\0" + sized(ring_record(*record))

    def insn(kind, *inner):
        return b"\1" + sized(ring_record(kind) + (ring_record(*inner) if inner else b"why"))

    def kernel(*record):
        return b"\4" + sized(ring_record(*record))

    round_, segment, mapping = b"\6", b"\5\6", (9, 0x1000, 0x1000, 0, 5, 2, 1, 1, 0, b"/f", b"id")
    start = kernel(3, 1, 1, 1, b"c") + kernel(*mapping) + kernel(172, 5, PID << 32 | PID) + round_
    end = round_ + kernel(15, b"mark") + kernel(172, 2, 0) + kernel(5, 0)
    blocks = heap(168, 64, 32, 7, 0x1010, 0x1020) + heap(168, 128, 2**20, 7) + segment
    yield start + blocks + heap(169, 64) + heap(170, 128, 9) + end
    yield start + blocks + b"\2" + struct.pack("<HQ", 128, 4096) + end
    shape = counted(b"\x48\x8b\x07") + varint(8 << 2, 0) + counted(b"\xc3") + varint(0)
    run_ = 57, 0, 0, 2, 1, varint(1, 0x1010) + counted(shape), b"\0", b"\0", b"", b""
    hosted = start + kernel(4, PID, 1, b"tracer-insn", b"/v", b"") + kernel(*mapping) + round_
    tool = insn(185, 4, PID, 1, b"", b"/bin/f", b"f\0") + insn(185, *mapping)
    tool += insn(185, 20, 2, *[0] * 9, b"/p", b"", b"", b"d", b"", 0) + insn(185, 7, 2, 0, 0, 0)
    tool += insn(185, 10, 1, 0x1000, 0x1000, 0, 0, 0, 0, 0)
    yield hosted + tool + insn(184, *run_) + segment + insn(186) + insn(187) + end


def write(directory, name, seeds, extra_words=(), limit=SIZE_LIMIT):
    shutil.rmtree(directory / name, ignore_errors=True)
    (directory / name).mkdir(parents=True)
    for n, seed in enumerate(seed for seed in seeds if len(seed) <= limit):
        (directory / name / str(n)).write_bytes(seed)
    entries = ("".join(f"\\x{byte:02x}" for byte in word) for word in extra_words)
    (directory / f"{name}.dict").write_text("".join(f'"{entry}"\n' for entry in entries))


def main(directory, scratch):
    traces, perf_data = seed_traces.make_all(scratch)
    fixed, variable = [words(n) for n in EDGES], [varint(n) for n in EDGES]
    decimal = [str(n).encode() for n in (*EDGES, -1, -(2**63), 1e308)]
    chunks = (b"\0\0" + seed_traces.plain_chunks(trace) for trace in traces)
    kinds = spec_reader.documented_kinds().items()
    blank = [struct.pack("<3B2IQ", id_, 0, 1, PID, PID, 1000) for id_, _ in kinds]
    write(directory, "trace", with_each_command(chunks), fixed + variable)
    write(directory, "events", with_each_command(map(seed_traces.script, traces)), fixed + blank)
    write(directory, "perf_data", (path.read_bytes() for path in perf_data), fixed)
    write(directory, "messages", messages(), decimal + [b"null", b"[]", b"{}", b"\\u0000"])
    write(directory, "options", options(), decimal)
    write(directory, "symbols", symbols(scratch), fixed + variable + [b"f" * 16])
    write(directory, "unwind", unwind(), fixed + variable)
    write(directory, "protocols", seed_protocols.seeds(), seed_protocols.WORDS)
    write(directory, "rings", rings(), fixed + variable)
    write(directory, "runtimes", seed_runtimes.make_all(scratch), fixed, limit=1 << 20)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
