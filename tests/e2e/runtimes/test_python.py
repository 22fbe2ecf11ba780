"""CPython's frames in every kind of stack, against `traceback`."""

import ast
import itertools
import json
import os
import re
import types
from collections import Counter
from pathlib import Path

import pytest

from support.harness import dump, needs_root, record, recording, report, running
from support.harness import run, tell, tracectl, wait_until
from support.python_programs import SCENES, SERVER
from support.runtimes import assert_stacks_match, frames_of, names, places, share_whole, versions

pytestmark = needs_root


@pytest.fixture(scope="module", params=versions("python", "python3"))
def python(request):
    return request.param


def play(trace, python, *options, scenes=()):
    """Records the scenes, and gives the truth of each."""
    done = record(trace, *options, "--", python, SCENES, *scenes)
    assert "native frames" not in done.stderr, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def played(python, tmp_path_factory):
    trace = tmp_path_factory.mktemp("python") / "trace.trc"
    truths = play(trace, python)
    return types.SimpleNamespace(trace=trace, truths=truths, samples=frames_of(trace, "sample"))


def spinning(stacks, caller):
    """Those in which the function has called spin()."""
    pairs = (([place[0] for place in places(stack, "python")[:2]], stack) for stack in stacks)
    return [stack for innermost, stack in pairs if innermost == ["spin", caller]]


def assert_spins_as(stacks, truth):
    assert_stacks_match(spinning(stacks, truth[0][0]), "python", truth, at_least=10)


def within(stacks, part):
    """Those with a function that has this in its name."""
    return [stack for stack in stacks if any(part in name for name in names(stack))]


SPINNING = "method recursion generator coroutine callback constructor handler far_lines thread fork"


@pytest.mark.parametrize("scene", SPINNING.split())
def test_samples(played, scene):
    assert_spins_as(played.samples, played.truths[scene])


def test_stacks_are_whole(played):
    assert share_whole(played.samples) >= 0.99


def test_a_library_stands_between_its_caller_and_its_callback(played):
    for stack in spinning(played.samples, "compare"):
        between = stack[names(stack).index("compare") + 1 : names(stack).index("callback")]
        objects = " ".join(frame["object"] for frame in between)
        assert "libc.so" in objects and "libffi" in objects, names(stack)


def test_the_interpreter_is_hidden_unless_asked_for(played):
    loop = "_PyEval_EvalFrameDefault"
    assert not [s for s in spinning(played.samples, "shares") if loop in names(s)]
    native = spinning(frames_of(played.trace, "sample", "--native"), "shares")
    assert sum(loop in names(stack) for stack in native) > len(native) / 2


def test_shares_of_lines(played):
    lines = Counter(places(stack, "python")[1][2] for stack in spinning(played.samples, "shares"))
    assert lines[played.truths["three quarters"][0][2]] / lines.total() == pytest.approx(0.75, 0.1)


def test_code_at_a_reused_address_has_its_own_name(played):
    truth = played.truths["reuse"]
    assert truth["addresses"] < len(truth["spans"])
    seen = set()
    for sample in dump(played.trace, "--kind", "sample"):
        for name in set(sample["stack"]) & set(truth["spans"]):
            assert truth["spans"][name][0] <= sample["time_ns"] <= truth["spans"][name][1]
            seen.add(name)
    assert len(seen) > len(truth["spans"]) / 2


def test_an_interpreter_within_another(python, trace):
    truth = play(trace, python, "-e", "cpu", scenes=["method", "subinterpreter"])["subinterpreter"]
    stacks = frames_of(trace, "sample")
    [file] = {frame["file"] for s in stacks for frame in s if frame["function"] == "guest"}
    truth = [("guest", file, 3), ("<module>", file, 4), *truth]
    assert file in ("<string>", "<script>")
    assert_stacks_match(stacks, "python", truth, at_least=10)


def test_with_the_jit_compiler(python, trace):
    environment = {**os.environ, "PYTHON_JIT": "1"}
    if run(
        python, "-c", "import sys; assert sys._jit.is_enabled()", env=environment, status=None
    ).returncode:
        pytest.skip("this build has no JIT compiler")
    done = record(trace, "--", python, SCENES, "method", "callback", env=environment)
    for truth in json.loads(done.stdout).values():
        assert_spins_as(frames_of(trace, "sample"), truth)


def test_frames_that_come_and_go_are_never_wrong(python, trace):
    play(trace, python, "-e", "cpu", "-F", 10000, scenes=["churn"])
    functions = {
        node.name: range(node.lineno, node.end_lineno + 1)
        for node in ast.walk(ast.parse(SCENES.read_text()))
        if isinstance(node, ast.FunctionDef)
    }
    callers = ["churn_numbers", "__init__", "churn_work", "run", "_bootstrap_inner", "_bootstrap"]
    possible = [
        ["churn_key", *callers[1:]],
        ["churn_leaf", *callers],
        *(callers[i:] for i in range(6)),
    ]
    events = dump(trace, "--frames", "--kind", "sample")
    # How soon a new process is recognised is the matter of another test.
    events = itertools.dropwhile(lambda event: not places(event["stack"], "python"), events)
    stacks = [event["stack"] for event in events if event["tid"] != event["pid"]]
    # Without the GIL, an ending thread takes long to give up its heap, and runs no Python.
    stacks = [stack for stack in stacks if "PyThreadState_Clear" not in names(stack)]
    seen = Counter()
    for stack in stacks:
        own = [(name.split(".")[-1], file, line) for name, file, line in places(stack, "python")]
        if any(file == SCENES.name for _, file, _ in own) and "[truncated]" not in names(stack):
            assert [name for name, _, _ in own] in possible
            assert all(not n or n in functions[f] for f, file, n in own if file == SCENES.name), own
            seen[own[0][0]] += 1
    # A generator has no caller for a few instructions at each yield, and those stacks are cut.
    assert share_whole(stacks) >= 0.95 and seen.total() >= 0.9 * len(stacks) and len(seen) == 5


def test_a_call_from_c_that_is_just_starting_is_never_wrong(python, trace):
    program = """if 1:
        import time
        def key(number): return number
        def order(**options): return sorted(range(50), **options)
        def main():
            while time.thread_time() < 1.5:
                order(**{"key": key})
        time.sleep(0.3)
        main()"""
    record(trace, "-e", "cpu", "-F", 10000, "--", python, "-S", "-c", program)
    stacks = [stack for stack in frames_of(trace, "sample") if "main" in names(stack)]
    found = Counter(tuple(place[0] for place in places(stack, "python")) for stack in stacks)
    chain = ("key", "order", "main", "<module>")
    assert set(found) == {chain, chain[1:], chain[2:]} and share_whole(stacks) == 1


def test_a_stack_that_is_too_deep_is_cut(python, trace):
    play(trace, python, "-e", "cpu", "-F", 200, scenes=["bottomless"])
    stacks = [names(stack) for stack in frames_of(trace, "sample") if "spin" in names(stack)]
    assert max(stack.count("bottomless") for stack in stacks) > 1200
    assert {stack[-1] for stack in stacks} == {"[truncated]"}


def test_waits(played):
    stacks = within(frames_of(played.trace, "wait"), "nanosleep")
    stacks += within(frames_of(played.trace, "wait"), "select")  # How it slept before 3.11.
    assert_stacks_match(stacks, "python", played.truths["wait"])


def test_wakers(played):
    stacks = within(frames_of(played.trace, "wakeup"), "pipe_write")
    assert_stacks_match(stacks, "python", played.truths["waker"])


def test_faults(python, trace):
    """Not from the start, whose thousands of faults can fill the buffer with their stacks."""
    with running(python, SCENES, "pause", "fault", "pause") as scenes:
        scenes.stdout.readline()
        with recording(trace, "-e", "page-faults", "-c", 1, "-p", scenes.pid):
            tell(scenes)
        truth = json.loads(tell(scenes))["fault"]
    stacks = [s for s in frames_of(trace, "sample") if places(s, "python")[:1] == [tuple(truth[0])]]
    assert_stacks_match(stacks, "python", truth, at_least=64)


def test_probes_and_syscalls(python, trace):
    options = ["--call", "getppid@libc", "--syscalls", "getppid", "--stacks"]
    truth = play(trace, python, *options, scenes=["probe"])["probe"]
    for kind in "call", "syscall":
        assert_stacks_match(frames_of(trace, kind), "python", truth)


def assert_heap(python, trace, truth):
    large = [e["stack"] for e in dump(trace, "--frames", "-k", "alloc") if e["size"] >= 50_000_000]
    if not large and "t/bin" in str(python):
        pytest.skip("without the GIL, objects come from the interpreter's own mimalloc")
    assert_stacks_match(large, "python", truth)


def test_heap_of_a_command(python, trace):
    assert_heap(python, trace, play(trace, python, "-e", "heap", scenes=["heap"])["heap"])


def test_heap_of_a_running_process(python, trace):
    with running(python, SCENES, "pause", "heap", "pause") as scenes:
        scenes.stdout.readline()
        with recording(trace, "-e", "heap", "--heap-overhead", 100, "-p", scenes.pid):
            tell(scenes)
        assert_heap(python, trace, json.loads(tell(scenes))["heap"])


def test_scripts_that_are_gone_in_100_ms(python, trace):
    """So many samples wake the recorder during an exec, before it has heard of that."""
    source = "import time\ndef work():\n while time.thread_time() < 0.1: sum(range(9999))\nwork()"
    truth = [("work", "<string>", 3), ("<module>", "<string>", 4)]
    for _ in range(3):
        record(trace, "-F", 10000, "--", python, "-S", "-c", source)
        assert_stacks_match(frames_of(trace, "sample"), "python", truth, at_least=100)


def wait_until_asleep(pid):
    def states():
        files = Path(f"/proc/{pid}/task").glob("*/stat")
        return {path.read_text().rpartition(") ")[2][0] for path in files}

    wait_until(lambda: states() == {"S"}, "the threads to sleep")


def test_threads_that_sleep_throughout(python, trace):
    with running(python, SERVER, "asleep") as server:
        truths = json.loads(server.stdout.readline())
        wait_until_asleep(server.pid)
        record(trace, "-p", server.pid, "-d", "100ms")
    assert len(truths) == 3
    for tid, truth in truths.items():
        assert_stacks_match(frames_of(trace, "wait", "--tid", tid), "python", truth)


def test_asyncio_tasks(python, trace):
    with running(python, SERVER, "tasks") as server:
        truth = Counter(tuple(map(tuple, task)) for task in json.loads(server.stdout.readline()))
        record(trace, "-p", server.pid, "-d", "50ms")
    listed = Counter()
    for event in dump(trace, "--frames", "--kind", "tasks"):
        listed[tuple(places(event["stack"], "python"))] += event["count"]
    assert listed == truth and truth.total() == 55
    first = report(trace, "tasks")["rows"][0]
    assert first["stack"][1:] == ["query", "handle"] and first["count"] == 50
    assert (first["pid"], first["runtime"], first["state"]) == (server.pid, "python", "pending")


def test_tasks_of_a_program_that_imports_asyncio_during_the_recording(python, trace):
    program = """if 1:
        import time
        time.sleep(0.5)
        import asyncio, os
        async def late():
            await asyncio.sleep(0.6)
            os._exit(0)
        asyncio.run(late())"""
    record(trace, "--", python, "-c", program)
    assert ["sleep", "late"] in [event["stack"] for event in dump(trace, "--kind", "tasks")]


def serve(trace, python, *mode):
    """Records one turn of the server, and gives its answer."""
    if "t/bin" in str(python):
        pytest.skip("this build has no GIL, by which the collector's thread is known too")
    with running(python, SERVER, *mode) as server:
        server.stdout.readline()
        with recording(trace, "-p", server.pid):
            return json.loads(tell(server))


def finding(trace, kind):
    findings = json.loads(tracectl("report", "-i", trace, "--json").stdout)["findings"]
    assert kind in [found["kind"] for found in findings], findings
    return next(found for found in findings if found["kind"] == kind)


NAMESAKES = """
import time
def make(file):
    scope = {"time": time}
    source = "def get(end):\\n while time.process_time() < end: sum(range(9000))"
    exec(compile(source, file, "exec"), scope)
    return scope["get"]
make("orders.py")(time.process_time() + 0.6)
make("users.py")(time.process_time() + 0.3)
"""


def test_functions_of_one_name_in_two_files_are_not_added_up(python, trace):
    record(trace, "-e", "cpu,sched", "--", python, "-c", NAMESAKES)
    found = finding(trace, "cpu")
    files = [places(stack, "python")[:1] for stack in frames_of(trace, "sample")]
    samples = Counter(place[0][1] for place in files if place)
    assert found["text"].startswith("get") and samples["users.py"] > 100
    assert found["impact_ns"] == pytest.approx(samples["orders.py"] * 1e6, rel=0.05)


@pytest.mark.parametrize("holder", ["crunch", "doze"])
def test_who_held_the_gil(python, trace, holder):
    truth = serve(trace, python, "gil", holder)
    held = Counter(event["tid"] for event in dump(trace, "--kind", "gil_held"))
    assert held[truth["holder"]] >= 0.8 * held.total() > 0
    found = finding(trace, "gil")
    assert re.search(f"GIL in .*respond < gil.*; {holder}.* held it (9.|100)%", found["text"])
    waits = report(trace, "waits", "--tid", truth["waiter"])["rows"]
    waited = sum(row["total_ns"] for row in waits if "[waiting for the GIL]" in row["stack"])
    assert waited == pytest.approx(truth["blocked_ns"], 0.2)
    assert found["impact_ns"] > 0.9 * waited


def test_a_thread_that_only_naps_and_waits_for_the_gil_has_no_stalls(trace):
    program = """if 1:
        import threading, time
        def nap():
            while True:
                time.sleep(0.02)
        threading.Thread(target=nap, daemon=True).start()
        time.sleep(0.3)
        print(flush=True)
        while True:
            pass"""
    with running("/usr/bin/python3", "-c", program) as process:
        process.stdout.readline()
        record(trace, "-p", process.pid, "-d", "500ms")
    assert any("[waiting for the GIL]" in row["stack"] for row in report(trace, "waits")["rows"])
    assert not [row for row in report(trace, "stalls")["rows"] if "nap" in row["stack"]]


def test_a_thread_that_runs_while_a_finalizer_sleeps_is_not_the_collector(python, trace):
    pauses = serve(trace, python, "collect_beside_a_thread")
    samples = dump(trace, "--kind", "sample")
    others = [s["stack"] for s in samples if "bystander" in s["stack"]]
    assert len(others) > 30 and not any("[garbage collection]" in stack for stack in others)
    own = [s["stack"] for s in samples if "tidy" in s["stack"]]
    assert len(own) > 0.5 * sum(cpu_ns for _, _, cpu_ns in pauses) / 1e6
    assert sum("[garbage collection]" in stack for stack in own) > 0.8 * len(own)


def test_pauses_of_the_collector(python, trace):
    pauses = serve(trace, python, "collect")
    samples = dump(trace, "--kind", "sample")
    marked = [s["time_ns"] for s in samples if "[garbage collection]" in s["stack"]]
    during = [s["time_ns"] for s in samples if any(a < s["time_ns"] < b for a, b, _ in pauses)]
    assert set(marked) <= set(during) and len(marked) > 0.95 * len(during)
    rows = sorted(report(trace, "pauses")["rows"], key=lambda row: row["end_ns"])
    for row, (start, end, _) in zip(rows, pauses, strict=True):
        assert start < row["end_ns"] < end
        assert (row["runtime"], row["stack"][:2]) == ("python", ["tidy", "collect"])
    found = finding(trace, "gc")
    assert "(5 times" in found["text"] and "set off by tidy < collect" in found["text"]
    assert found["impact_ns"] == pytest.approx(sum(cpu for _, _, cpu in pauses), 0.2)
