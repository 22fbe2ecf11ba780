"""libtracer.so, as another program uses it."""

import ctypes
import errno
import os
import re
import struct

from support.harness import BUILD, ROOT, dump, need, needs_root, record, run, workload

LIBRARY = BUILD / "libtracer.so"


def test_it_needs_only_libc_and_zstd_and_shows_only_its_header():
    need("readelf", "nm", "cc")
    needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", LIBRARY).stdout)
    assert sorted(needed) == ["libc", "libzstd"]
    exported = set(re.findall(r" T (\w+)@@", run("nm", "-D", "--defined-only", LIBRARY).stdout))
    header = run("cc", "-E", ROOT / "lib/include/tracer.h").stdout
    declared = set(re.findall(r"\b(tracer_\w+)\(", header))
    assert len(exported) > 20 and exported == declared


@needs_root
def test_the_example_builds_by_pkg_config_and_reads_a_trace(trace, tmp_path):
    need("pkg-config", "cc")
    settings = {"PREFIX": ROOT, "LIBDIR": BUILD, "INCLUDEDIR": ROOT / "lib/include", "VERSION": 0}
    template = (ROOT / "lib/tracer.pc.in").read_text()
    (tmp_path / "tracer.pc").write_text(re.sub(r"@(\w+)@", lambda m: str(settings[m[1]]), template))
    env = {**os.environ, "PKG_CONFIG_PATH": str(tmp_path), "LD_LIBRARY_PATH": str(BUILD)}
    flags = run("pkg-config", "--cflags", "--libs", "tracer", env=env).stdout.split()
    example = tmp_path / "example"
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
    run("cc", *strict, ROOT / "examples/slow_syscalls.c", *flags, "-o", example)

    record(trace, "--", workload("known_calls"), input="nap 30\nloop 100000\n")
    output = run(example, trace, env=env).stdout
    assert len(re.findall(r"slow tid \d+ nr 230 ", output)) == 30
    assert "frame " in output
    calls = dump(trace, "--kind", "syscall")
    assert f"total {len(calls)} syscalls" in output
    assert "total 0 syscalls 0 samples" in run(example, trace, 3600, env=env).stdout
    assert "not a trace" in run(example, LIBRARY, env=env, status=1).stderr


def test_a_callers_structs_may_be_shorter_or_longer():
    """As those of a program that was built against an earlier header, or a later one."""
    library, reader = ctypes.CDLL(str(LIBRARY)), ctypes.c_void_p()
    library.tracer_reader_filter.restype = ctypes.c_void_p
    library.tracer_reader_frame.restype = ctypes.c_bool
    trace = ROOT / "tests/compat/traces/cpu.trc"
    assert not library.tracer_reader_open(bytes(trace), ctypes.byref(reader))

    def sized(size, rest):
        return ctypes.create_string_buffer(struct.pack("I", size) + rest, 4 + len(rest))

    assert not library.tracer_reader_filter(reader, sized(16, bytes(12) + b"\xff" * 240))
    assert not library.tracer_reader_filter(reader, sized(256, bytes(252)))
    refusal = library.tracer_reader_filter(reader, sized(256, bytes(251) + b"\1"))
    assert library.tracer_error_errno(ctypes.c_void_p(refusal)) == errno.E2BIG

    event, stack = ctypes.c_void_p(), ctypes.c_uint64()
    while not stack.value:
        assert not library.tracer_reader_next(reader, ctypes.byref(event)) and event
        library.tracer_event_number(event, b"stack", ctypes.byref(stack))
    short, long = sized(16, b"\xff" * 508), sized(256, b"\xff" * 508)
    for frame in short, long:
        assert library.tracer_reader_frame(
            reader, ctypes.byref(ctypes.c_uint64(stack.value)), frame
        )
    assert short.raw[4:16] == long.raw[4:16] and any(short.raw[8:16])
    assert short.raw[16:] == b"\xff" * 496
    assert long.raw[128:] == bytes(128) + b"\xff" * 256
    library.tracer_reader_close(reader)
