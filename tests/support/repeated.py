"""Long traces, made of a short one played again and again."""

import struct

from support.spec_reader import fnv1a

HEADER = struct.Struct("<8s5I4Q")
EVENTS = 3
# The indexes of a header's fields.
TYPE, SEGMENT, SEQUENCE, SIZE, _, FIRST, LAST, LOST, VALUE = range(1, 10)


def _chunks(data):
    at = 16
    while at < len(data):
        fields = list(HEADER.unpack_from(data, at))
        at += 64 + fields[SIZE]
        yield fields, data[at - fields[SIZE] : at]


def _packed(fields, payload):
    header = HEADER.pack(*fields)
    return header + struct.pack("<I", fnv1a(header)) + payload


def repeat(trace, path, events):
    """Writes the trace so often that it has that many events. Gives how often."""
    data = trace.read_bytes()
    *chunks, (end, end_payload) = _chunks(data)
    chunks = [(fields, payload) for fields, payload in chunks if fields[TYPE] <= EVENTS]
    first, last = chunks[0][0], chunks[-1][0]
    segments, length = last[SEGMENT] - first[SEGMENT] + 1, last[LAST] - first[FIRST]
    times = -(-events // sum(fields[VALUE] for fields, _ in chunks if fields[TYPE] == EVENTS))
    with open(path, "wb") as out:
        out.write(data[:16])
        for i in range(times):
            for original, payload in chunks:
                fields = original.copy()
                fields[SEGMENT] += i * segments
                fields[FIRST] += i * length
                fields[LAST] += i * length
                fields[LOST] = 0
                out.write(_packed(fields, payload))
        # The segment, the sequence and the times go on, and there is no index.
        end[SEGMENT], end[SEQUENCE] = fields[SEGMENT], fields[SEQUENCE] + 1
        end[FIRST:] = fields[LAST], fields[LAST], 0, 0
        out.write(_packed(end, end_payload))
    return times
