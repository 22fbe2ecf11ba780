"""OTLP as OpenTelemetry's own protobufs read it, and an endpoint on loopback."""

import ast
import collections
import contextlib
import functools
import gzip
import http.server
import re
import threading
import types

import pytest

from support.harness import BUILD

PROTOS = BUILD / "readers/otlp/opentelemetry/proto"
# Each after those that it imports.
FILES = [
    "common/v1/common",
    "resource/v1/resource",
    "trace/v1/trace",
    "profiles/v1development/profiles",
    "collector/trace/v1/trace_service",
    "collector/profiles/v1development/profiles_service",
]
PROFILES = "profiles.v1development.ExportProfilesService"


@functools.cache
def _pool():
    """The generated modules need a newer protobuf than Debian's; their descriptors do not."""
    pool = pytest.importorskip("google.protobuf.descriptor_pool").DescriptorPool()
    if not PROTOS.is_dir():
        pytest.skip("opentelemetry-proto is not installed; scripts/install-readers does that")
    for file in FILES:
        source = (PROTOS / f"{file}_pb2.py").read_text()
        pool.AddSerializedFile(ast.literal_eval(re.search(r"SerializedFile\((b.*)\)", source)[1]))
    return pool


def message(name):
    factory = pytest.importorskip("google.protobuf.message_factory")
    descriptor = _pool().FindMessageTypeByName(f"opentelemetry.proto.collector.{name}")
    if hasattr(factory, "GetMessageClass"):
        return factory.GetMessageClass(descriptor)()
    return factory.MessageFactory(_pool()).GetPrototype(descriptor)()


def _parse(name, data):
    parsed = message(name)
    parsed.ParseFromString(data)
    size = parsed.ByteSize()
    parsed.DiscardUnknownFields()
    assert parsed.ByteSize() == size, "a field that OTLP does not have"
    return parsed


def _value(value):
    return getattr(value, value.WhichOneof("value"))


def _attributes(pairs):
    found = {pair.key: _value(pair.value) for pair in pairs}
    assert len(found) == len(pairs)
    return found


def profiles(data):
    """Each has .resource, .type, and .weights and .threads by "outermost;...;innermost"."""
    request = _parse(PROFILES + "Request", data)
    tables = request.dictionary
    for field in tables.DESCRIPTOR.fields:
        rows = [
            row if isinstance(row, str) else row.SerializeToString()
            for row in getattr(tables, field.name)
        ]
        assert not rows[0] and len(set(rows)) == len(rows), field.name
    text = tables.string_table

    def attributes(holder):
        rows = (tables.attribute_table[index] for index in holder.attribute_indices)
        return {text[row.key_strindex]: _value(row.value) for row in rows}

    def frames(sample):
        for index in tables.stack_table[sample.stack_index].location_indices:
            location = tables.location_table[index]
            for line in location.lines:
                function = tables.function_table[line.function_index]
                yield types.SimpleNamespace(
                    name=text[function.name_strindex],
                    place=(text[function.filename_strindex], line.line),
                    object=text[tables.mapping_table[location.mapping_index].filename_strindex],
                    type=attributes(location)["profile.frame.type"],
                )

    found = []
    for resource in request.resource_profiles:
        ((profile,),) = [scope.profiles for scope in resource.scope_profiles]
        assert len(profile.profile_id) == 16
        read = types.SimpleNamespace(
            resource=_attributes(resource.resource.attributes),
            type=(text[profile.sample_type.type_strindex], text[profile.sample_type.unit_strindex]),
            message=profile,
            weights=collections.Counter(),
            threads=collections.Counter(),
            frames={},
        )
        for sample in profile.samples:
            stack, (weight,) = list(frames(sample)), sample.values
            read.weights[";".join(frame.name for frame in reversed(stack))] += weight
            read.threads[attributes(sample).get("thread.name")] += weight
            read.frames |= {frame.name: frame for frame in stack}
        found.append(read)
    return found


def total(some_profiles):
    return sum((profile.weights for profile in some_profiles), collections.Counter())


def spans(data):
    """Each is (its resource's attributes, its own, the span)."""
    return [
        (_attributes(resource.resource.attributes), _attributes(span.attributes), span)
        for resource in _parse("trace.v1.ExportTraceServiceRequest", data).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
        post = types.SimpleNamespace(path=self.path, headers=self.headers, body=body)
        self.server.posts.append(post)
        self.server.answering.wait()
        post.status, reply = self.server.replies.pop(0) if self.server.replies else (200, b"")
        with contextlib.suppress(OSError):
            self.send_response(post.status)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", len(reply))
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def endpoint(*replies, tls=None, listening=True):
    """Answers with each (status, body) and then with 200, while .answering is set.

    Unless it is listening, it holds its port and refuses connections until .listen().
    """
    _pool()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler, False) as server:
        server.server_bind()
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        server.posts, server.replies, server.answering = [], list(replies), threading.Event()
        server.answering.set()
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        server.listen = lambda: (server.server_activate(), thread.start())
        if listening:
            server.listen()
        try:
            yield server
        finally:
            server.answering.set()
            if thread.is_alive():
                server.shutdown()
