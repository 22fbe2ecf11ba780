"""libtracer.so, as another program uses it."""

import os
import re

from support.harness import BUILD, ROOT, dump, need, needs_root, record, run, workload

LIBRARY = BUILD / "libtracer.so"


def test_it_needs_only_libc_and_zstd_and_shows_only_its_header():
    need("readelf", "nm")
    needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", LIBRARY).stdout)
    assert sorted(needed) == ["libc", "libzstd"]
    exported = set(re.findall(r" T (\w+)@@", run("nm", "-D", "--defined-only", LIBRARY).stdout))
    headers = "".join((ROOT / "lib/include" / n).read_text() for n in ("tracer.h", "tracer_insn.h"))
    declared = set(re.findall(r"\b(tracer_\w+)\([^)]", headers))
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
