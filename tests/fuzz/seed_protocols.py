"""Conversations for fuzz_protocols: what a client sends and what it receives, in turn."""

import struct

from seed_traces import sized


def postgres(type_, body=b""):
    return type_ + struct.pack(">I", len(body) + 4) + body


def mysql(sequence, body):
    return struct.pack("<I", len(body) | sequence << 24) + body


def http2(type_, flags, stream, body):
    return struct.pack(">IBI", len(body) << 8 | type_, flags, stream) + body


QUESTION = b"\0\7\1\0\0\1\0\0\0\0\0\0\2db\5local\0\0\1\0\1"
ANSWER = b"\0\7\x81\3" + QUESTION[4:]
READY = postgres(b"Z", b"I")
END = b"\xfe\0\0\2\0"
CONVERSATIONS = [
    [
        b"POST http://h/a/12.png?b HTTP/1.1\r\nContent-Length: 2\r\n\r\nokHEAD / HTTP/1.1\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
        b"CONNECT h:1 HTTP/1.1\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 304 Same\r\n\r\nHTTP/1.0 200 OK\r\n\r\n",
    ],
    [b"*2\r\n$3\r\nget\r\n$1\r\nk\r\nPING\r\n", b"%1\r\n$1\r\na\r\n:1\r\n>1\r\n_\r\n-ERR\r\n"],
    [
        struct.pack(">II", 8, 80877103),
        b"N",
        postgres(b"", b"\0\3\0\0user\0u\0\0"),
        postgres(b"R", bytes(4)) + READY,
        postgres(b"Q", b"SELECT E'a''b', $t$c$t$, -1.5e-3, \"d\" /* /* */ */ IN (1, 2) -- e\0"),
        postgres(b"E", b"\0") + READY,
        postgres(b"P", b"s\0SELECT $1\0\0\0")
        + postgres(b"B", b"\0s\0")
        + postgres(b"E", bytes(5))
        + postgres(b"C", b"Ss\0")
        + postgres(b"S"),
        postgres(b"C", b"SELECT 1\0") + READY,
    ],
    [
        mysql(0, b"\3INSERT INTO `t` VALUES (\"a\", x'0'), (?, 2) # c"),
        mysql(1, b"\1") + mysql(2, b"def") + mysql(3, END) + mysql(4, b"\1a") + mysql(5, END),
        mysql(0, b"\x16SELECT ?"),
        mysql(1, b"\0\1\0\0\0" + bytes(7)),
        mysql(0, b"\x17\1\0\0\0\0\1\0\0\0"),
        mysql(1, b"\xff\x28\4no"),
    ],
    [
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + http2(1, 5, 1, b"\x82\x44\2/a"),
        http2(1, 4, 1, b"\x88") + http2(0, 0, 1, b"ok") + http2(1, 5, 1, b"\0\13grpc-status\0012"),
        http2(1, 9, 3, b"\1\x82\0") + http2(9, 4, 3, b"\xbe"),
        http2(3, 0, 3, bytes(4)),
    ],
    [bytes([0, len(QUESTION)]) + QUESTION, bytes([0, len(ANSWER)]) + ANSWER],
]
WORDS = [b"HTTP/1.1 ", b"\r\n", b"\r\n\r\n", b"content-length:", b"SUBSCRIBE", b"BLPOP", READY]


def seeds():
    for calls in CONVERSATIONS:
        for client in (0, 1):
            steps = [(client ^ n % 2, call) for n, call in enumerate(calls)]
            yield b"\0" + b"".join(bytes([sent]) + sized(call) for sent, call in steps)
            yield b"\0" + b"".join(
                bytes([sent | 4]) + sized(call[:-5]) + bytes([sent | 8, 2, 0]) + sized(call[-3:])
                for sent, call in steps * 2
            )
    yield b"\4\1" + sized(QUESTION) + b"\0" + sized(ANSWER)
