"""The limits of tracer-trace(5): at, just past and far past each, under caps on memory and time.

The files are made here, byte by byte, from that page.
"""

import json
import os
import resource
import struct

import pytest

from support.harness import dump, need, run, tracectl
from support.scripted import Script
from support.spec_reader import fnv1a
from support.varints import counted, varint

KIB, MIB = 2**10, 2**20
CHUNK_LIMIT, NAME_LIMIT, DEPTH_LIMIT, INLINE_LIMIT, ID_LIMIT = (
    16 * MIB,
    128 * KIB,
    16384,
    64,
    2**23,
)
SEGMENT, FRAMES, EVENTS, END = 1, 2, 3, 6
SAMPLE = 16


def checksummed(data):
    return data + struct.pack("<I", fnv1a(data))


def packed(payload):
    need("zstd")
    return run("zstd", "-1", input=payload, text=False).stdout if payload else b""


def chunk(type_, segment, sequence, payload, value=0, raw=None, stored=None):
    stored = packed(payload) if stored is None else stored
    sizes = len(stored), len(payload) if raw is None else raw
    fields = b"\xf7\x9cCHNK\x1a\xd3", type_, segment, sequence, *sizes, 1, 1, 0, value
    return checksummed(struct.pack("<8s5I4Q", *fields)) + stored


def table(rows, first=1):
    return varint(first, len(rows)) + b"".join(rows)


def frames(name=b"f", inlined=1, first=1):
    """One frame, which has the same name at each level of inlining."""
    frame = varint(first, 0, 0, 0, 0, 0, inlined) + varint(first, 0, 0) * inlined
    return b"".join(table([row], first) for row in (counted(name), counted(b"/o") + b"\0", frame))


def one_sample(depth=1, event=b"e", first=1):
    stacks = varint(first, depth, first) + b"\1" * (depth - 1) + varint(first) * depth
    columns = [varint(SAMPLE << 3 | 1), b"\0", varint(10, 0)]
    fields = [varint(7), varint(first), varint(1), varint(first + depth - 1)]
    directory = varint(*map(len, columns), SAMPLE, 3, *map(len, fields))
    return table([counted(event)], first) + stacks + counted(directory) + b"".join(columns + fields)


def write(path, *segments):
    """A segment is the arguments of chunk() for each chunk after its first."""
    parts, stored = [checksummed(b"\x89TRACE\r\n\1\0\0\0")], {}
    for number, chunks in enumerate(segments):
        for sequence, (type_, payload, *more) in enumerate([(SEGMENT, b"\0"), *chunks]):
            stored[payload] = stored.get(payload) or packed(payload)
            parts.append(chunk(type_, number, sequence, payload, *more, stored=stored[payload]))
    path.write_bytes(b"".join(parts) + chunk(END, number, sequence + 1, b""))
    return path


def sound():
    return [(FRAMES, frames()), (EVENTS, one_sample(), 1)]


def capped(*args, memory=192 * MIB):
    def cap():
        # A sanitizer reserves terabytes of addresses.
        if not os.environ.get("TRACER_SANITIZER"):
            resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
            resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    return tracectl(*args, preexec_fn=cap)


def read(trace, segment, **caps):
    """The segment's samples, and whether it counts as damaged. It must not cost the next one."""
    done = capped("dump", "--json", "-i", write(trace, segment, sound()), **caps)
    samples = [json.loads(line) for line in done.stdout.splitlines()]
    assert samples.pop()["stack"] == ["f"]
    return samples, "damaged" in done.stderr


def every_view_copes(trace):
    for view in [], ["flat"], ["tree"], ["graph"], ["info"], ["--html", "-"]:
        assert capped("report", *view, "-i", trace).stdout
    for format_ in "folded flamegraph pprof speedscope otlp perfetto rows perf".split():
        capped("export", "--format", format_, "-i", trace, "-o", trace.with_suffix(".out"))


@pytest.mark.parametrize(
    "size, claimed",
    [
        (CHUNK_LIMIT, CHUNK_LIMIT),
        (CHUNK_LIMIT + 1, CHUNK_LIMIT + 1),
        (100, 2**32 - 1),
        (2 * CHUNK_LIMIT, CHUNK_LIMIT),
    ],
)
def test_chunk_size(trace, size, claimed):
    payload = one_sample().ljust(size, b"\0")
    samples, damaged = read(trace, [(FRAMES, frames()), (EVENTS, payload, 1, claimed)])
    assert (len(samples), damaged) == ((1, False) if size == CHUNK_LIMIT else (0, True))


@pytest.mark.parametrize("depth", [DEPTH_LIMIT, DEPTH_LIMIT + 1, 2_000_000])
def test_stack_depth(trace, depth):
    samples, damaged = read(trace, [(FRAMES, frames()), (EVENTS, one_sample(depth), 1)])
    depths = [len(sample["stack"]) for sample in samples]
    assert (depths, damaged) == (([depth], False) if depth == DEPTH_LIMIT else ([], True))
    every_view_copes(trace)


@pytest.mark.parametrize("size", [NAME_LIMIT, NAME_LIMIT + 1, 15 * MIB])
def test_name_length(trace, size):
    name = "n" * size
    samples, damaged = read(trace, [(FRAMES, frames(name.encode())), (EVENTS, one_sample(), 1)])
    expected = (name, False) if size == NAME_LIMIT else ("[unknown]", True)
    assert (samples[0]["stack"][0], damaged) == expected
    every_view_copes(trace)
    samples, damaged = read(trace, [(FRAMES, frames()), (EVENTS, one_sample(1, name.encode()), 1)])
    events = [sample["event"] for sample in samples]
    assert (events, damaged) == (([name], False) if size == NAME_LIMIT else ([], True))


@pytest.mark.parametrize("count", [INLINE_LIMIT, INLINE_LIMIT + 1, 4_000_000])
def test_inlining(trace, count):
    samples, damaged = read(trace, [(FRAMES, frames(inlined=count)), (EVENTS, one_sample(), 1)])
    assert (len(samples[0]["stack"]), damaged) == ((count, False) if count == 64 else (1, True))


@pytest.mark.parametrize("first", [ID_LIMIT - 1, ID_LIMIT, 2**63])
def test_high_ids_take_no_room(trace, first):
    segment = [(FRAMES, frames(first=first)), (EVENTS, one_sample(first=first), 1)]
    samples, damaged = read(trace, segment, memory=96 * MIB)
    names = [sample["stack"][0] for sample in samples]
    assert (names, damaged) == ((["f"], False) if first < ID_LIMIT else ([], True))
    done = capped("dump", "-i", write(trace, *[segment] * 1000, sound()), memory=96 * MIB)
    assert done.stdout.count("sample") == 1 + 1000 * len(names)


def test_a_table_stops_growing_at_its_size(trace):
    names = [counted(bytes(NAME_LIMIT - 3))] * 64
    chunks = [(FRAMES, table(names, 1 + 64 * n) + table([]) * 2) for n in range(48)]
    assert read(trace, chunks[:16], memory=384 * MIB) == ([], False)
    assert read(trace, chunks, memory=384 * MIB) == ([], True)


@pytest.mark.parametrize("excess", [0, 1, 100_000])
def test_a_writer_keeps_to_the_limits(trace, excess):
    name = "n" * (NAME_LIMIT + excess)
    script = Script().samples(["f"] * (DEPTH_LIMIT + excess), 1).samples([name], 1, 5, event=name)
    script.write(trace)
    deep, long = dump(trace, "--kind", "sample")
    assert len(deep["stack"]) == DEPTH_LIMIT
    assert long["event"] == long["stack"][0] == name[:NAME_LIMIT]
    assert not tracectl("report", "info", "-i", trace).stderr
