"""Writes perf.data files as perf would, and makes PT of real programs without the hardware."""

import os
import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.harness import BUILD, SHARED_DATA, need, run

MMAP2, COMM, EXIT, FORK, SAMPLE, AUX, SWITCH, LOST = 10, 3, 4, 7, 9, 11, 14, 2
ITRACE_START, SWITCH_CPU_WIDE, AUXTRACE_INFO, AUXTRACE = 12, 15, 70, 71
IP, TID, TIME, CPU, IDENTIFIER, SAMPLE_AUX = 1, 2, 4, 128, 1 << 16, 1 << 20
SAMPLE_ID_ALL, CONTEXT_SWITCH, EXCLUDE_KERNEL = 1 << 18, 1 << 26, 1 << 5
HOSTNAME, OSRELEASE, CPUID = 3, 4, 9
PT_TYPE = 8
PT_TIMED, PT_TIMELESS = 0x300E601, 0x2001
NONE = 0xFFFFFFFF
PSB = b"\x02\x82" * 8


def shared(name):
    """A recording from real hardware."""
    if not (SHARED_DATA / name).exists():
        pytest.skip(f"{SHARED_DATA / name} is absent")
    return SHARED_DATA / name


def run_perf(*args, **kwargs):
    """perf's output, with neither the user's configuration nor its cache of binaries."""
    need("perf")
    with tempfile.TemporaryDirectory() as home:
        return run("perf", *args, env={"PATH": os.environ["PATH"], "HOME": home}, **kwargs).stdout


def padded(data):
    return data + bytes(-len(data) % 8)


def text(string):
    return padded(os.fsencode(string) + b"\0")


@dataclass
class Clock:
    shift: int = 31
    mult: int = 0x22A1CD05
    zero: int = 10**12 - (0x0300001000000000 * 0x22A1CD05 >> 31)

    def time(self, tsc):
        return (self.zero + (tsc * self.mult >> self.shift)) % 2**64


class PerfData:
    """A file with a PT event, and optionally a cycles event whose samples carry PT."""

    def __init__(self, timed=True, sampled=False, ids=(1,), features=None):
        self.timed, self.sampled, self.ids = timed, sampled, ids
        self.fields = TID | IDENTIFIER | (TIME | CPU if timed else 0)
        self.features = features or {}
        self.records = []

    def raw(self, kind, body, misc=0):
        self.records.append(struct.pack("<IHH", kind, misc, 8 + len(body)) + body)

    def identity(self, pid, tid, time, cpu):
        return struct.pack("<II", pid, tid) + (struct.pack("<QQ", time, cpu) if self.timed else b"")

    def add(self, kind, body, pid=0, tid=0, time=0, cpu=0, misc=0):
        trailer = self.identity(pid, tid, time, cpu) + struct.pack("<Q", self.ids[0])
        self.raw(kind, body + trailer, misc)

    def pt_info(self, clock=Clock(), snapshot=False, ratio=(200, 2), switches=2):
        timed = int(self.timed)
        words = [1, PT_TYPE, clock.shift, clock.mult, clock.zero % 2**64, timed, 1 << 10, 1 << 11]
        words += [switches * timed, snapshot, timed, 1 << 9, 0xF << 14, *ratio, 2, 24, 0]
        self.raw(AUXTRACE_INFO, struct.pack(f"<{len(words)}Q", *words))

    def pt(self, data, index=0, offset=0, tid=NONE, cpu=NONE, reference=0):
        data = padded(data)
        self.raw(
            AUXTRACE, struct.pack("<QQQIIII", len(data), offset, reference, index, tid, cpu, 0)
        )
        self.records.append(data)

    def comm(self, pid, tid, name, time=0):
        self.add(COMM, struct.pack("<II", pid, tid) + text(name), pid, tid, time)

    def mmap(self, pid, start, size, offset, path, time=0):
        body = struct.pack("<IIQQQ24xII", pid, pid, start, size, offset, 5, 2) + text(path)
        self.add(MMAP2, body, pid, pid, time, misc=2)

    def sample(self, pid, tid, time, cpu, ip, aux):
        body = struct.pack("<QQ", 1000, ip) + self.identity(pid, tid, time, cpu)
        self.raw(SAMPLE, body + struct.pack("<Q", len(padded(aux))) + padded(aux), misc=2)

    def attrs(self):
        flags = SAMPLE_ID_ALL | EXCLUDE_KERNEL | (CONTEXT_SWITCH if self.timed else 0)
        config = PT_TIMED if self.timed else PT_TIMELESS
        events = [(PT_TYPE, config, self.fields | IP, self.ids)]
        if self.sampled:
            events.append((0, 0, self.fields | IP | SAMPLE_AUX, (1000,)))
        for kind, config, fields, ids in events:
            attr = struct.pack("<IIQQQQQ", kind, 120, config, 1, fields, 0, flags).ljust(120, b"\0")
            yield attr, struct.pack(f"<{len(ids)}Q", *ids)

    def write(self, path):
        attrs = ids = b""
        for attr, its_ids in self.attrs():
            attrs += attr + struct.pack("<QQ", 104 + len(ids), len(its_ids))
            ids += its_ids
        data = b"".join(self.records)
        start = 104 + len(ids) + len(attrs)
        table = sections = b""
        for _, value in sorted(self.features.items()):
            section = struct.pack("<I", len(text(value))) + text(value)
            offset = start + len(data) + 16 * len(self.features) + len(sections)
            table += struct.pack("<QQ", offset, len(section))
            sections += section
        mask = sum(1 << feature for feature in self.features)
        places = (104, 136, 104 + len(ids), len(attrs), start, len(data))
        header = struct.pack("<8s6Q16xQ24x", b"PERFILE2", *places, mask)
        Path(path).write_bytes(header + ids + attrs + data + table + sections)
        return path


class Stepped:
    """The instructions that a program really executed."""

    def __init__(self, directory, *argv, limit=0, skip_ms=0):
        self.path = Path(directory) / "steps"
        self.name = Path(argv[0]).name
        run(BUILD / "tests/pt/step", self.path, limit, skip_ms, *argv, env={"PATH": os.defpath})
        lines = self.path.read_text().splitlines()
        self.tids = list(dict.fromkeys(int(line.split()[1]) for line in lines if line[0] == "I"))
        self.pid = self.tids[0]
        self.mappings = []
        for fields in (line.split() for line in lines if line[0] == "M"):
            if "x" in fields[2] and len(fields) > 6:
                start, end = (int(number, 16) for number in fields[1].split("-"))
                self.mappings.append((start, end - start, int(fields[3], 16), fields[6]))


class Encoded:
    """That as PT; see tests/pt/encode.c for the settings."""

    def __init__(self, stepped, directory, **settings):
        self.stepped, self.directory = stepped, Path(directory)
        self.timed = settings.get("cpus") != 0
        words = [f"{name}={value}" for name, value in settings.items()]
        self.count = int(run(BUILD / "tests/pt/encode", stepped.path, directory, *words).stdout)
        self.streams = {int(path.stem): path.read_bytes() for path in self.directory.glob("*.pt")}
        lines = (self.directory / "switches").read_text().splitlines()
        self.switches = [tuple(map(int, line.split())) for line in lines]

    def truth(self):
        """(stream, tid, ip, time) of each instruction, in order."""
        rows = (line.split() for line in (self.directory / "truth").read_text().splitlines())
        return [(int(n), int(tid), int(ip, 16), Clock().time(int(tsc))) for n, tid, ip, tsc in rows]

    def sideband(self, snapshot=False, sampled=False, without=None):
        """A PerfData with all but the PT, and without the mappings whose path has that text."""
        machine = {HOSTNAME: os.uname().nodename, OSRELEASE: os.uname().release}
        features = {**machine, CPUID: "GenuineIntel,6,85,4"} if self.timed else {}
        perf = PerfData(self.timed, sampled, features=features)
        perf.pt_info(snapshot=snapshot)
        pid = self.stepped.pid
        for tid in self.stepped.tids:
            perf.comm(pid, tid, self.stepped.name)
        for mapping in self.stepped.mappings:
            if not without or without not in mapping[3]:
                perf.mmap(pid, *mapping)
        for cpu, tid, out, tsc in self.switches if self.timed else []:
            perf.add(SWITCH, b"", pid, tid, Clock().time(tsc), cpu, misc=out << 13)
        return perf

    def add_pt(self, perf, index, data, offset=0):
        owner = {"cpu": index} if self.timed else {"tid": self.stepped.tids[index]}
        perf.pt(data, index, offset, reference=self.switches[-1][3] * self.timed, **owner)

    def write(self, path, record_size=None, **kwargs):
        """Without a record size, records end before a PSB, as perf needs to decode them."""
        perf = self.sideband(**kwargs)
        for index, data in self.streams.items():
            offset = 0
            while offset < len(data):
                end = offset + record_size if record_size else data.find(PSB, offset + (1 << 20))
                end = end if end > 0 else len(data)
                self.add_pt(perf, index, data[offset:end], offset)
                offset = end
        return perf.write(path)
