"""CPython inside other programs, and a version that is not known."""

import json
import time

import pytest

from support.harness import need, needs_root, record, recording, report, run
from support.python_programs import SCENES, shop
from support.runtimes import assert_stacks_match, frames_of, names, places, share_whole

pytestmark = needs_root

HOST = """
#include <Python.h>
__attribute__((noinline)) int host_runs(int argc, char **argv)
{
    return Py_BytesMain(argc, argv) ? 1 : fflush(stdout);
}
int main(int argc, char **argv) { return !!host_runs(argc, argv); }
"""

STRANGER = """
const unsigned long Py_Version = 0x036301f0;
char _PyRuntime[4096], PyCode_Type[416];
__attribute__((noinline)) void _PyEval_EvalFrameDefault(void)
{
    for (volatile int i = 0; i < 50000000; i++);
}
int main(void) { _PyEval_EvalFrameDefault(); return 0; }
"""


def compile_c(output, source, *flags):
    run("gcc", "-O1", "-rdynamic", "-o", output, "-xc", "-", "-xnone", *flags, input=source)
    return output


@pytest.mark.parametrize("linking", ["shared", "linked in"])
def test_a_program_that_embeds_python(tmp_path, trace, linking):
    need("/usr/bin/python3-config")
    flags = run("/usr/bin/python3-config", "--embed", "--includes", "--ldflags").stdout.split()
    if linking != "shared":
        flags = [f"-l:lib{flag[2:]}.a" if flag.startswith("-lpython") else flag for flag in flags]
        flags += ["-no-pie", "-lz", "-lexpat"]
        # Debian 13's archive lacks the code of SHA-2, which the script does not use.
        flags += ["-Wl,--unresolved-symbols=ignore-in-object-files"]
    host = compile_c(tmp_path / "host", HOST, *flags)
    done = record(trace, "--", host, SCENES, "callback", env={"PYTHONHOME": "/usr"})
    stacks = [stack for stack in frames_of(trace, "sample") if "spin" in names(stack)]
    assert_stacks_match(stacks, "python", json.loads(done.stdout)["callback"], at_least=10)
    for stack in map(names, stacks):
        assert stack.index("<module>") < stack.index("host_runs") < stack.index("main")
        assert "_PyEval_EvalFrameDefault" not in stack


@pytest.mark.parametrize("threads", [1, 3])
def test_gunicorn_with_flask(tmp_path, trace, threads):
    with shop(tmp_path, "--workers", 2, "--threads", threads) as server:
        with recording(trace, "-p", server.pid) as client:
            live = time.monotonic_ns()
            for _ in range(300):
                server.fetch()
    assert "warning" not in client.messages
    stacks = frames_of(trace, "sample")
    assert share_whole(stacks) >= 0.99
    # A worker may still be starting at the attach. Its frames are due from when `record` is live.
    since = live - report(trace, "info")["start_ns"]
    due = frames_of(trace, "sample", "--from", f"{since // 1000}us")
    assert sum(bool(places(stack, "python")) for stack in due) >= 0.95 * len(due)
    viewing = [names(stack) for stack in stacks if "stock" in names(stack)]
    assert len(viewing) > 20
    for stack in viewing:
        callers = stack[stack.index("stock") + 1 :]
        assert callers[:3] == ["items", "Flask.dispatch_request", "Flask.full_dispatch_request"]
        assert ("Arbiter.spawn_worker" if threads == 1 else "Thread.run") in callers
    assert any("sqlite3_step" in stack for stack in viewing)


def test_an_unknown_version_gets_native_frames_and_one_line(tmp_path, trace):
    program = compile_c(tmp_path / "python3.99", STRANGER)
    done = record(trace, "--", "sh", "-c", f"{program}; {program}")
    line = f"{program} is Python 3.99.1, whose layout is not known: only native frames"
    assert done.stderr.count("warning") == 1 and line in done.stderr
    flat = report(trace, "flat")
    assert flat["warnings"] == [line] and flat["truncated"] == 0
    assert flat["rows"][0]["function"] == "_PyEval_EvalFrameDefault"
    assert {row["runtime"] for row in flat["rows"]} == {"native"}
