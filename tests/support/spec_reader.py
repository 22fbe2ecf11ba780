"""A second reader of trace files, which knows only what tracer-trace(5) says."""

import re
import struct
import subprocess

from support.harness import ROOT

MASK = (1 << 64) - 1


def fnv1a(data):
    value = 2166136261
    for byte in data:
        value = (value ^ byte) * 16777619 & 0xFFFFFFFF
    return value


def documented_kinds():
    """{id: (name, [(type, field)])}, from the manual's table of kinds."""
    page = (ROOT / "man/tracer-trace.5").read_text()
    return {
        int(id_): (name, [tuple(field.split()) for field in fields.replace("\n", " ").split(", ")])
        for id_, name, fields in re.findall(r"^\.B (\d+) (\w+)\n(.*?)\n\.br", page, re.M | re.S)
    }


class Cursor:
    def __init__(self, data):
        self.data, self.at = data, 0

    def more(self):
        return self.at < len(self.data)

    def take(self, size):
        self.at += size
        assert self.at <= len(self.data)
        return self.data[self.at - size : self.at]

    def varint(self):
        value = shift = 0
        while (byte := self.take(1)[0]) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def signed(self):
        value = self.varint()
        return value >> 1 ^ -(value & 1)

    def sized(self):
        return self.take(self.varint())

    def ids(self):
        first = self.varint()
        return range(first, first + self.varint())


def chunks(data):
    assert data[:12] == b"\x89TRACE\r\n\1\0\0\0" and data[12:16] == struct.pack(
        "<I", fnv1a(data[:12])
    )
    file = Cursor(data[16:])
    while file.more():
        header = file.take(64)
        marker, type_, _, _, stored, raw, first, _, _, value, check = struct.unpack(
            "<8s5I4QI", header
        )
        assert marker == b"\xf7\x9cCHNK\x1a\xd3" and check == fnv1a(header[:60])
        payload = file.take(stored)
        if stored:
            payload = subprocess.run(["zstd", "-dc"], input=payload, capture_output=True).stdout
        assert len(payload) == raw
        yield type_, first, value, Cursor(payload)


class Segment:
    def __init__(self):
        self.strings, self.names, self.frames, self.stacks = {0: b""}, {0: b""}, {}, {0: []}

    def read_frames(self, payload):
        self.names.update({id_: payload.sized() for id_ in payload.ids()})
        for _ in payload.ids():
            payload.sized(), payload.sized()
        for id_ in payload.ids():
            _, flags, _, _, _ = (payload.varint() for _ in range(5))
            payload.sized()
            names = [[payload.varint() for _ in range(3)] for _ in range(payload.varint())]
            functions = [self.names[name[0]].decode() or "[unknown]" for name in names]
            self.frames[id_] = ["[truncated]"] if flags & 8 else functions or ["[unknown]"]

    def read_definitions(self, payload):
        self.strings.update({id_: payload.sized() for id_ in payload.ids()})
        callers = {id_: id_ - payload.varint() for id_ in payload.ids()}
        for id_, caller in callers.items():
            self.stacks[id_] = self.frames[payload.varint()] + self.stacks[caller]

    def read_fields(self, fields, columns, history):
        changed = columns[0].varint()
        if fields[0][0] == "key" and changed & 1:
            history["key"] = columns[1].varint()
        last = history.setdefault(history.get("key", 0) % 512, [0] * len(fields))
        for i, (type_, name) in enumerate(fields):
            column, stored = columns[i + 1], changed >> i & 1
            if type_ == "key":
                yield name, history.get("key", 0)
            elif type_ in ("text", "data"):
                yield name, column.sized() if stored else b""
            else:
                if stored and type_ in ("delta", "addr"):
                    last[i] = last[i] + column.signed() & MASK
                elif stored:
                    last[i] = column.signed() if type_ == "int" else column.varint()
                table = {"string": self.strings, "stack": self.stacks}.get(type_)
                yield name, table[last[i]] if table else last[i]

    def read_events(self, payload, time, count, kinds):
        self.read_definitions(payload)
        directory = Cursor(payload.sized())
        heads, times, places = (Cursor(payload.take(directory.varint())) for _ in range(3))
        columns = {}
        while directory.more():
            kind, fields = directory.varint(), directory.varint()
            columns[kind] = [Cursor(payload.take(directory.varint())) for _ in range(fields + 1)]
        pid = tid = cpu = 0
        histories = {kind: {} for kind in columns}
        for _ in range(count):
            head = heads.varint()
            time += times.varint()
            if head & 1:
                pid = places.varint()
                tid = pid + places.varint() & 0xFFFFFFFF
            if head & 2:
                cpu = places.varint() - 1
            flags = places.varint() if head & 4 else 0
            name, fields = kinds[head >> 3]
            event = dict(self.read_fields(fields, columns[head >> 3], histories[head >> 3]))
            yield {
                **event,
                "kind": name,
                "time": time,
                "pid": pid,
                "tid": tid,
                "cpu": cpu,
                "how": flags,
            }


def events(path):
    kinds = documented_kinds()
    for type_, first_time, value, payload in chunks(path.read_bytes()):
        if type_ == 1:
            segment = Segment()
        elif type_ == 2:
            segment.read_frames(payload)
        elif type_ == 3:
            yield from segment.read_events(payload, first_time, value, kinds)
