"""Small traces and perf.data files of our own workloads, and their forms as fuzz inputs."""

import os
import struct
import zlib
from collections import Counter

from support import spec_reader
from support.harness import BUILD, record, tracectl, workload
from support.perf_data import Encoded, Stepped, run_perf

SUBJECT = BUILD / "tests/fuzz/subject"
EVENTS_PER_KIND = 12
ATTACHMENT = 4
ITEM_SEGMENT, ITEM_INFO, ITEM_ATTACHMENT = 0, 128, 129


def sized(data):
    return struct.pack("<H", len(data)) + data


def pt_files(directory):
    """The subject's run as Intel PT: by CPU with timing, by thread, and as a snapshot."""
    stepped = Stepped(directory, SUBJECT)
    for name, settings, how in [
        ("pt-cpus", {"cpus": 2, "turn": 60, "psb": 64}, {}),
        ("pt-threads", {"cpus": 0, "defer": 1}, {"record_size": 40}),
        ("pt-snapshot", {"cpus": 1, "compress": 0}, {"snapshot": True}),
    ]:
        (directory / name).mkdir()
        yield Encoded(stepped, directory / name, **settings).write(
            directory / f"{name}.data", **how
        )


def perf_files(directory):
    for name, options in {
        "chains": ["-e", "cpu-clock", "-F", 50, "-g", "--switch-events", "-s"],
        "dwarf": ["-e", "cpu-clock", "-F", 20, "--call-graph", "dwarf,256"],
        "faults": ["-e", "{page-faults,task-clock}:S", "-c", 20, "-d", "-W", "--phys-data", "-I"],
        "packed": ["-e", "cpu-clock", "-F", 50, "-z", "--buildid-mmap", "-k", "monotonic"],
    }.items():
        argv = ["record", "--no-bpf-event", "-N", "--all-user", *options]
        path, piped = directory / f"{name}.data", directory / f"{name}-piped.data"
        run_perf(*argv, "-o", path, workload("perf_nest"))
        piped.write_bytes(run_perf(*argv, "-o", "-", workload("perf_nest"), text=False))
        yield from (path, piped)


def recordings(directory):
    exact_heap = "-e", "heap,mmap", "--heap-interval", 1
    for name, argv in {
        "insn": ["-e", "insn", "--", SUBJECT],
        "calls": ["--call", "add", "--call", "descend", "--", SUBJECT],
        "syscalls": ["-e", "syscalls,faults,mmap,sched", "--stacks", "--", SUBJECT],
        "files": ["-e", "syscalls,sched:sched_process_exec", "--", workload("syscall_arguments")],
        "cpu": ["-F", 99, "--", workload("perf_nest")],
        "waits": ["--", workload("blocking"), "chain"],
        "heap": [*exact_heap, "--", workload("heap_ledger"), 8],
        "memory": ["-e", "memory,heap", "-F", 200, "--", workload("memory_cases"), "heap"],
        "watch": ["-e", "mmap", "--watch", "total", "--", SUBJECT],
        "marks": ["--trigger", "mark:first*", "--", workload("regions")],
    }.items():
        record(directory / f"{name}.trc", *argv, cwd=directory)
        yield directory / f"{name}.trc"


def make_all(directory):
    """Gives (traces, perf.data files)."""
    perf_data = list(pt_files(directory))
    traces = [path.with_suffix(".trc") for path in perf_data]
    for path, trace in zip(perf_data, traces):
        tracectl("import", path, "-o", trace)
    if os.geteuid():
        print("SKIP: seeds from recordings, which need root")
        return traces, perf_data
    return traces + list(recordings(directory)), perf_data + list(perf_files(directory))


def plain_chunks(trace):
    """For fuzz_trace.c."""
    data, at, parts = trace.read_bytes(), 16, []
    for type_, _, _, payload in spec_reader.chunks(data):
        value = bytes(8) if type_ == 6 else data[at + 52 : at + 60]
        parts.append(data[at + 8 : at + 20] + data[at + 28 : at + 52] + value + payload.data)
        at += 64 + struct.unpack_from("<I", data, at + 20)[0]
    return data[16:24].join(parts)


def frame_bits(name):
    return 8 << 2 if name == "[truncated]" else zlib.crc32(name.encode()) & 0xFFC0 | 5


def script_field(type_, value):
    if type_ == "stack":
        return sized(b"".join(struct.pack("<H", frame_bits(name)) for name in value[::-1]))
    return sized(value) if isinstance(value, bytes) else struct.pack("<Q", value % 2**64)


def script(trace):
    """For fuzz_events.c: the first few events of each kind, with a new segment near the end."""
    kinds = {name: (id_, fields) for id_, (name, fields) in spec_reader.documented_kinds().items()}
    items, seen, time = [], Counter(), 0
    for event in spec_reader.events(trace):
        seen[event["kind"]] += 1
        if seen[event["kind"]] > EVENTS_PER_KIND and not event["kind"].startswith(("insn", "pt")):
            continue
        id_, fields = kinds[event["kind"]]
        place = event["how"], (event["cpu"] + 1) % 256, event["pid"], event["tid"]
        item = struct.pack("<3B2IQ", id_, *place, event["time"] - time)
        items.append(item + b"".join(script_field(type_, event[name]) for type_, name in fields))
        time = event["time"]
    items.insert(-1, bytes([ITEM_SEGMENT]))
    for type_, _, key, payload in spec_reader.chunks(trace.read_bytes()):
        if type_ == ATTACHMENT and len(payload.data) < 4096:
            items.append(struct.pack("<BQ", ITEM_ATTACHMENT, key) + sized(payload.data))
    info = bytes([ITEM_INFO]) + sized(b"events") + sized(b"cpu,sched,syscalls,heap")
    return info + b"".join(items)
