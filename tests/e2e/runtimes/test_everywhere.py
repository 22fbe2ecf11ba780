"""A runtime's frames reach every command and every kind of recording. Python stands for all."""

import gzip
import json
import os
import re
import shutil
import types
from pathlib import Path

import pytest

from support import otlp
from support.harness import daemon, dump, need, needs_root, record, report, rows_by, run
from support.harness import recording, running, tell, tracectl
from support.python_programs import PYTHON, SCENES, SERVER
from support.runtimes import assert_stacks_match, frames_of, names
from support.service import ALICE, machine_with

pytestmark = needs_root

LOOP = "_PyEval_EvalFrameDefault"
NESTED = "Cart.total.<locals>.nested"


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """The script is gone by the time that the trace is read."""
    directory = tmp_path_factory.mktemp("played")
    trace, script = directory / "trace.trc", shutil.copy(SCENES, directory)
    done = record(trace, "--", PYTHON, script, "method", "thread", "wait", "shares")
    os.unlink(script)
    return types.SimpleNamespace(trace=trace, script=script, truths=json.loads(done.stdout))


def assert_spun(trace, truth):
    stacks = [stack for stack in frames_of(trace, "sample") if "spin" in names(stack)]
    assert_stacks_match(stacks, "python", truth, at_least=10)


def test_flat_has_the_runtime(played):
    rows = rows_by("function", played.trace, "flat")
    assert (rows["spin"]["runtime"], rows["spin"]["object"]) == ("python", played.script)
    assert rows["spin"]["self"] == max(row["self"] for row in rows.values())
    assert rows["clock_gettime"]["runtime"] == "native"
    text = tracectl("report", "flat", "-i", played.trace).stdout
    assert re.search(r"Function +Runtime +Object\n.* spin +python +python_scenes.py\n", text)


def test_flat_has_no_such_column_without_a_runtime(trace):
    record(trace, "--", "sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done")
    assert re.search("Function +Object\n", tracectl("report", "flat", "-i", trace).stdout)


def test_flat_by_line(played):
    rows = report(played.trace, "flat", "--by", "line")["rows"]
    found = {(row["function"], row["file"], row["line"]): row["cumul"] for row in rows}
    most, least = (played.truths[key][0][2] for key in ("three quarters", "one quarter"))
    assert found["shares", played.script, most] > 2 * found["shares", played.script, least]


def test_native_gives_the_samples_back_to_the_interpreter(played):
    hidden, shown = (rows_by("function", played.trace, "flat", *f) for f in ([], ["--native"]))
    assert shown["spin"]["self"] == 0 and shown["spin"]["cumul"] == hidden["spin"]["cumul"]
    assert shown[LOOP]["self"] > 5 * hidden.get(LOOP, {"self": 0})["self"]


def test_filters(played):
    main, other = (row["tid"] for row in report(played.trace, "flat", "--by", "thread")["rows"])
    assert {"in_thread", "shares"} & set(
        rows_by("function", played.trace, "flat", "-t", other)
    ) == {"in_thread"}
    events = dump(played.trace, "--kind", "exec,sample")
    began = next(event["time_ns"] for event in events if "shares" in event.get("stack", ()))
    since = f"{(began - events[0]['time_ns']) // 1000 + 5000}us"
    last = rows_by("function", played.trace, "flat", "-t", main, "--from", since)
    assert "shares" in last and NESTED not in last


def test_other_views(played):
    assert NESTED in rows_by("function", played.trace, "tree")
    assert any("wait" in row["stack"] for row in report(played.trace, "waits")["rows"])
    assert "Cart.total" in tracectl("report", "graph", "-i", played.trace).stdout
    assert "spin < shares" in tracectl("report", "-i", played.trace).stdout


def test_histogram_counts_lines(played):
    rows = report(played.trace, "histogram", "spin")["rows"]
    hottest = max(rows, key=lambda row: row["samples"])
    assert hottest["file"] == played.script and hottest["instruction"] is None
    assert "range(2000)" in SCENES.read_text().splitlines()[hottest["line"] - 1]
    assert {row["address"] for row in rows} == {None}


def test_diff(tmp_path):
    for name, rounds in ("old", "9, 1"), ("new", "1, 9"):
        source = "def parse(): sum(range(10**6))\ndef render(): sum(range(10**6))\n"
        source += (
            f"for work, count in zip((parse, render), ({rounds})): [work() for _ in range(count)]"
        )
        record(tmp_path / name, "-e", "cpu", "--", PYTHON, "-c", source)
    text = tracectl("diff", tmp_path / "old", tmp_path / "new").stdout
    assert re.search(r"\+\d+.* render\n", text) and re.search(r"-\d+.* parse\n", text), text


def test_top():
    source = "def busy():\n print(flush=True)\n while True: pass\nbusy()"
    with running(PYTHON, "-c", source) as target:
        target.stdout.readline()
        text = tracectl("top", "-p", target.pid, "-n", 1, "--interval", "400ms").stdout
    assert re.search(r"On the CPU\n.*\n.* busy ", text), text


def test_the_page(played, tmp_path):
    tracectl("report", "--html", tmp_path / "page.html", "-i", played.trace)
    assert "in_thread" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("form", ["folded", "flamegraph", "pprof", "perfetto", "rows"])
def test_exports(played, form):
    data = tracectl("export", "-f", form, "-i", played.trace, text=False).stdout
    data = gzip.decompress(data) if form == "pprof" else data
    assert b"in_thread" in data and b"Cart.total" in data


def test_pprof_has_the_lines(played, tmp_path):
    need("go")
    tracectl("export", "-f", "pprof", "-i", played.trace, "-o", tmp_path / "p.pb.gz")
    text = run("go", "tool", "pprof", "-top", "-lines", tmp_path / "p.pb.gz").stdout
    assert f"shares {played.script}:{played.truths['one quarter'][0][2]}\n" in text


def test_perf_finds_the_functions_beside_its_data(played, tmp_path):
    need("perf")
    tracectl("export", "-f", "perf", "-i", played.trace, "-o", "perf.data", cwd=tmp_path)
    text = run("perf", "script", "-i", tmp_path / "perf.data", "-F", "ip,sym,dso").stdout
    theirs = [re.findall(r"^\s*\w+ (.*) \(.*\.names\)$", s, re.M) for s in text.split("\n\n")]
    ours = [
        [frame["function"] for frame in stack if frame["runtime"] == "python"]
        for stack in frames_of(played.trace, "sample")
    ]
    assert list(filter(None, theirs)) == list(filter(None, ours))
    # Samples from before the runtime was recognised have only native frames.
    assert NESTED in text and not [s for s in text.split("\n\n") if ".names)" in s and LOOP in s]


def test_perf_data_on_a_pipe_has_only_addresses_and_so_the_interpreter(played, tmp_path):
    need("perf")
    done = tracectl("export", "-f", "perf", "-i", played.trace, text=False)
    (tmp_path / "perf.data").write_bytes(done.stdout)
    text = run("perf", "script", "-i", tmp_path / "perf.data").stdout
    assert text.count(LOOP) > 100


def test_otlp_has_the_runtime(played):
    done = tracectl("export", "-f", "otlp", "-i", played.trace, text=False)
    spin = otlp.profiles(done.stdout)[-1].frames["spin"]
    assert (spin.type, spin.place[0]) == ("cpython", played.script)


def test_a_container(tmp_path, trace):
    """It has its own pids, and an interpreter at a path where the host has none."""
    need("unshare", "mount")
    script = f"""mount -t tmpfs none {tmp_path}/box && cd {tmp_path}/box && cp {PYTHON} python &&
                 PYTHONHOME=/usr exec ./python {SCENES} pause method pause"""
    (tmp_path / "box").mkdir()
    with running("unshare", "--mount", "--pid", "--kill-child", "sh", "-c", script) as box:
        if not box.stdout.readline():
            pytest.skip("cannot make namespaces here")
        with recording(trace, "-p", box.pid):
            tell(box)
        assert_spun(trace, json.loads(tell(box))["method"])


def test_the_flight_recorder(tmp_path, trace):
    """The code was first met, and the thread fell asleep, in segments that the ring has dropped."""
    with daemon(tmp_path) as server, running(PYTHON, SERVER, "churn") as target:
        sleeper = json.loads(target.stdout.readline())
        ring = ["-p", target.pid, "--ring", "128K", "--detach", "ring", "--stacks"]
        tracectl("record", *ring, env=server.env)
        start_ns = None
        for _ in range(50):
            truth = json.loads(tell(target))
            tracectl("snapshot", "ring", "-o", trace, env=server.env)
            first = dump(trace, "--kind", "syscall", "-n", 1)[0]["time_ns"]
            start_ns = start_ns or first
            if first > start_ns:
                break
    assert first > start_ns
    calls = [stack for stack in frames_of(trace, "syscall") if "getppid" in " ".join(names(stack))]
    assert_stacks_match(calls, "python", *truth.values(), at_least=100)
    [(tid, asleep)] = sleeper.items()
    assert_stacks_match(frames_of(trace, "wait", "--tid", tid), "python", asleep)


def test_tasks_as_of_a_snapshot(tmp_path, trace):
    with daemon(tmp_path) as server, running(PYTHON, SERVER, "tasks") as target:
        truth = json.loads(target.stdout.readline())
        tracectl("record", "-p", target.pid, "--ring", "1M", "--detach", "ring", env=server.env)
        tracectl("snapshot", "ring", "-o", trace, env=server.env)
    assert report(trace, "tasks")["tasks"] == len(truth)


def yama_scope():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    return int(scope.read_text()) if scope.exists() else 0


def record_as_a_user(machine, before=lambda pid: None):
    """The truth of one scene, and what the client printed."""
    script, alice = shutil.copy(SCENES, machine.home), machine.user(ALICE)
    with running(PYTHON, script, "pause", "method", "pause", **alice) as target:
        target.stdout.readline()
        before(target.pid)
        with recording(
            machine.trace, "-p", target.pid, program=machine.home / "tracectl", **alice
        ) as client:
            tell(target)
        return json.loads(tell(target))["method"], client.messages


def test_a_user_who_may_attach():
    if yama_scope():
        pytest.skip("Yama lets a user attach only to descendants")
    with machine_with() as machine:
        truth, messages = record_as_a_user(machine)
        assert "warning" not in messages
        assert_spun(machine.trace, truth)


def test_a_user_who_may_not_attach():
    """Without Yama, the daemon is shown a file that is root's in place of the target's memory."""
    need("unshare", "nsenter", "mount")

    def refuse(pid):
        closed = machine.home / "closed"
        closed.touch(0o600)
        inside = ["nsenter", "--mount", "--target", machine.server.pid]
        if run(
            *inside, "mount", "--bind", closed, f"/proc/{pid}/task/{pid}/mem", status=None
        ).returncode:
            pytest.skip("nothing can be mounted in /proc here")

    with machine_with(launcher=["unshare", "--mount"]) as machine:
        _, messages = record_as_a_user(machine, *[refuse] * (not yama_scope()))
        stacks = frames_of(machine.trace, "sample")
    assert messages.count("warning") == 1 and "you may not attach to it" in messages
    assert {frame["runtime"] for stack in stacks for frame in stack} == {"native"}
    assert sum(LOOP in names(stack) for stack in stacks) > 10
