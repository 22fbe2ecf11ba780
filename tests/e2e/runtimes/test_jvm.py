"""Java's frames, monitors and pauses, against what the machine itself says of them."""

import contextlib
import itertools
import json
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.harness import (
    ROOT,
    dump,
    need,
    needs_root,
    record,
    recording,
    report,
    run,
    running,
    tracectl,
)
from support.runtimes import (
    FOLDER,
    assert_stacks_match,
    frames_of,
    names,
    places,
    share_whole,
    versions,
)
from support.servers import children
from support.stack_checks import commonest, in_order

pytestmark = needs_root

SOURCES = ROOT / "tests/workloads/jvm_scenes"
TIERS = {
    "interpreted": ["-Xint"],
    "c1": ["-XX:TieredStopAtLevel=1"],
    "zgc": ["-XX:+UnlockExperimentalVMOptions", "-XX:+UseZGC"],
    # Code is thrown away all the time, and its addresses are used again.
    "crowded": ["-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=5m"],
    # Compiled and interpreted methods call each other, through adapters.
    "mixed": [
        "-XX:CompileCommand=quiet",
        "-XX:CompileCommand=dontinline,Scenes*::*",
        *(f"-XX:CompileCommand=exclude,Scenes::{name}" for name in ("middle", "wide", "locked")),
    ],
}


def quick_or_all(*cases):
    """`make check` has time for the first, and `make check-runtimes` for all."""
    return cases if FOLDER else cases[:1]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    need("javac")
    directory = tmp_path_factory.mktemp("classes")
    run("javac", "--release", 8, "-d", directory, SOURCES / "Scenes.java")
    headers = Path(shutil.which("javac")).resolve().parents[1] / "include"
    flags = ["-O2", "-shared", "-fPIC", f"-I{headers}", f"-I{headers}/linux"]
    run("gcc", *flags, SOURCES / "scenes.c", "-o", directory / "libscenes.so")
    return directory


@pytest.fixture(scope="module", params=versions("jvm", "java"))
def java(request):
    return request.param


def version_of(java):
    return int(re.search(r'version "(?:1\.)?(\d+)', run(java, "-version").stderr)[1])


def ask(process, scene):
    """The values of each line of the answer, by the line's first word."""
    process.stdin.write(scene + "\n")
    process.stdin.flush()
    told = defaultdict(list)
    for line in iter(lambda: process.stdout.readline() or pytest.fail("it died"), "done\n"):
        word, *values = line.split()
        told[word].append(values)
    return told


@contextlib.contextmanager
def scenes(java, classes, *flags, prefix=()):
    library = f"-Dlibrary={classes}/libscenes.so"
    with running(*prefix, java, *flags, library, "-cp", classes, "Scenes") as process:
        ask(process, "nothing")
        yield process


def is_shown(function):
    """getStackTrace() leaves out what the machine generates for lambdas, and some of its own."""
    return not re.search(
        r"\$\$Lambda|LambdaForm|\$Holder\.|Thread\.runWith|Continuation\.", function
    )


def told_stacks(told):
    return [
        [
            (function, file, int(line) if int(line) > 0 else None)
            for function, file, line in (frame.split(",") for frame in frames)
            if is_shown(function)
        ]
        for frames in told["stack"]
    ]


def shown(stacks):
    return [[frame for frame in stack if is_shown(frame["function"])] for stack in stacks]


def through(function, stacks):
    return [stack for stack in stacks if function in names(stack)]


def assert_as_told(stacks, truth, at_least=1):
    """The innermost method told its stack from another line than the one where it works."""
    assert_stacks_match(shown(stacks), "jvm", [(*truth[0][:2], None), *truth[1:]], at_least)


def without_repeats(path):
    return tuple(place for place, _ in itertools.groupby(path))


def assert_on_told_paths(stacks, told, inlined=True):
    """Every stack that is not marked as cut is a way that the program told of, to the line."""
    allowed = {
        (truth[i][0], *truth[i + 1 :]) for truth in told_stacks(told) for i in range(len(truth))
    }
    if inlined:
        # Between two calls, code counts as the next one's, which may be a level further in.
        allowed |= {(path[0], *without_repeats(path[1:])) for path in allowed}
    stacks = [stack for stack in stacks if "Scenes.tell" not in names(stack)]
    found = Counter()
    for stack in through("Scenes.repeat", shown(stacks)):
        own = places(stack, "jvm")
        own = own[next(i for i, place in enumerate(own) if place[0].startswith("Scenes")) :]
        if "[truncated]" not in names(stack) and own[0][0] != "Scenes.cpuTime":
            found[(own[0][0], *(without_repeats(own[1:]) if inlined else own[1:]))] += 1
    wrong = [(count, path[:6]) for path, count in found.most_common() if path not in allowed]
    assert not wrong, wrong[:5]
    assert found.total() >= 500
    assert share_whole(stacks) >= 0.99, commonest(map(names, through("[truncated]", stacks)))


@pytest.fixture(scope="module")
def played(java, classes, tmp_path_factory):
    """One recording of a machine with no flags, and what it told."""
    trace = tmp_path_factory.mktemp("jvm") / "trace.trc"
    with scenes(java, classes) as process:
        told = {"hang": ask(process, "hang")}
        with recording(trace, "-F", 4000, "-p", process.pid) as client:
            for scene in ("paths", "shares", "jni", "converse", "contend"):
                told[scene] = ask(process, scene)
        threads = run(java.with_name("jstack"), process.pid).stdout
    assert "warning" not in client.messages
    samples = frames_of(trace, "sample")
    return SimpleNamespace(trace=trace, told=told, threads=threads, samples=samples)


def test_code_that_is_compiled_and_recompiled_meanwhile(played):
    later = ["Scenes.shares", "Scenes.jni"]
    stacks = [stack for stack in played.samples if not set(later) & set(names(stack))]
    assert_on_told_paths(stacks, played.told["paths"])


@pytest.mark.parametrize("tier", quick_or_all("mixed", "interpreted", "c1", "zgc", "crowded"))
def test_each_tier(java, classes, trace, tier):
    if tier == "zgc" and version_of(java) == 8:
        pytest.skip("ZGC came with Java 11")
    with scenes(java, classes, *TIERS[tier]) as process:
        with recording(trace, "-e", "cpu", "-F", 4000, "-p", process.pid):
            told = ask(process, "paths")
    assert_on_told_paths(
        frames_of(trace, "sample"), told, inlined=tier not in ("mixed", "interpreted")
    )


def test_shares_of_work(played):
    heavy, light = (through(name, played.samples) for name in ("Scenes.heavy", "Scenes.light"))
    for stacks, truth in zip((heavy, light), told_stacks(played.told["shares"]), strict=True):
        assert_as_told([stack for stack in stacks if share_whole([stack])], truth, at_least=100)
    assert len(heavy) / (len(heavy) + len(light)) == pytest.approx(0.75, abs=0.07)
    rows = {row["function"]: row for row in report(played.trace, "flat")["rows"]}
    assert rows["Scenes.spin"]["runtime"] == "jvm" and "Interpreter" not in rows


def test_c_between_java_frames(played):
    [truth] = told_stacks(played.told["jni"])
    stacks = through("Java_Scenes_throughC", played.samples)
    assert share_whole(stacks) >= 0.99
    stacks = [stack for stack in stacks if share_whole([stack])]
    assert_as_told(stacks, truth, at_least=20)
    assert_as_told(stacks, truth[2:], at_least=100)
    order = ["Scenes.calledBack", "Java_Scenes_throughC", "Scenes.throughC"]
    assert all(in_order(order, names(stack)) for stack in through("Scenes.spin", stacks))


def test_a_wait_and_its_waker(played):
    waiter, waker = told_stacks(played.told["converse"])
    parked = through(waiter[0][0], through("Scenes.take", frames_of(played.trace, "wait")))
    assert_as_told(parked, waiter, at_least=3)
    assert_as_told(frames_of(played.trace, "wakeup"), waker, at_least=3)


def test_a_native_method_has_a_file_and_no_line(played):
    text = tracectl("dump", "-i", played.trace, "--kind", "wait").stdout
    assert re.search(r"Unsafe\.park  Unsafe\.java$", text, re.M) and ".java:0" not in text


def test_sleeping_threads_are_as_jstack_has_them(played):
    waits = {e["tid"]: e["stack"] for e in dump(played.trace, "--frames", "--kind", "wait")}
    compared = set()
    for tid, text in re.findall(r"nid=(\w+) (.*?)\n\n", played.threads, re.S):
        truth = [
            (function, int(line) if line else None)
            for function, line in re.findall(r"\tat (\S+?)\(.*?(?::(\d+))?\)", text)
            if is_shown(function)
        ]
        if not truth or "Scenes.main" in text:
            continue
        [stack] = shown([waits[int(tid, 0)]])
        assert [(function, line) for function, _, line in places(stack, "jvm")] == truth
        assert share_whole([stack])
        compared |= {function for function, _ in truth}
    assert {"Scenes.descend", "java.lang.Object.wait", "java.lang.Thread.sleep"} <= compared


def assert_deadlock(trace, cart_holder, stock_holder):
    rows = report(trace, "waits")["rows"]
    stuck = {(row["tid"], row["futex"], row["owner_tid"]) for row in rows if row["owner_tid"]}
    assert stuck == {
        (cart_holder, "Scenes$Stock monitor", stock_holder),
        (stock_holder, "Scenes$Cart monitor", cart_holder),
    }
    assert "Deadlock: " in tracectl("report", "waits", "-i", trace).stdout


def tid_of(told, word):
    return int(told[word][0][0])


def test_a_deadlock_of_monitors(played):
    assert "Found one Java-level deadlock" in played.threads
    told = played.told["hang"]
    assert_deadlock(played.trace, tid_of(told, "Scenes$Cart"), tid_of(told, "Scenes$Stock"))


def test_a_deadlock_in_a_container(java, classes, trace):
    prefix = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    with scenes(java, classes, "-XX:+PerfDisableSharedMem", prefix=prefix) as process:
        told = ask(process, "hang")
        [pid] = children(process.pid)
        record(trace, "-p", pid, "-d", "300ms")
        outer = {}
        for status in Path(f"/proc/{pid}/task").glob("*/status"):
            ids = re.search(r"NSpid:(.*)", status.read_text())[1].split()
            outer[int(ids[-1])] = int(ids[0])
    assert_deadlock(trace, outer[tid_of(told, "Scenes$Cart")], outer[tid_of(told, "Scenes$Stock")])


@pytest.mark.parametrize(
    "flag",
    quick_or_all(
        "+UseCompressedOops",
        "-UseCompressedOops",
        "MaxHeapSize=20g",
        "+UseCompactObjectHeaders",
        "-UseCompressedClassPointers",
    ),
)
def test_a_deadlock_of_reentrant_locks(java, classes, trace, flag):
    if run(java, f"-XX:{flag}", "-version", status=None).returncode:
        pytest.skip(f"this machine has no {flag}")
    with scenes(java, classes, f"-XX:{flag}") as process:
        told = ask(process, "entangle")
        record(trace, "-p", process.pid, "-d", "700ms")
    plain, shared = tid_of(told, "plain"), tid_of(told, "shared")
    rows = report(trace, "waits")["rows"]
    assert {(row["tid"], row["futex"], row["owner_tid"]) for row in rows if row["owner_tid"]} == {
        (plain, "ReentrantReadWriteLock", shared),
        (shared, "ReentrantLock", plain),
    }
    summary = report(trace, "summary")
    first = summary["findings"][0]
    assert first["kind"] == "deadlock"
    assert f"(tid {plain}) holds the ReentrantLock at" in first["text"]
    assert any(note.startswith("Java's heap is not checked") for note in summary["notes"])


def assert_holder_is_named(trace, told):
    rows = report(trace, "waits", "--tid", tid_of(told, "waiter"))["rows"]
    rows = [row for row in rows if row["futex"] == "Scenes$Cart monitor"]
    assert {row["holder_tid"] for row in rows} - {None} == {tid_of(told, "holder")}
    # It was held four times for 50 ms, in some of which the waiter was not yet asleep.
    assert sum(row["total_ns"] for row in rows if row["holder_tid"]) >= 100e6
    assert all("Scenes.hold" in row["stack"] for row in rows)
    assert any("Scenes.contend" in (row["waker_stack"] or []) for row in rows)


def test_who_held_a_monitor(played):
    assert_holder_is_named(played.trace, played.told["contend"])


@pytest.mark.parametrize(
    "flag", quick_or_all("+UseCompactObjectHeaders", "-UseCompressedClassPointers")
)
def test_a_monitors_class_in_other_object_headers(java, classes, trace, flag):
    if run(java, f"-XX:{flag}", "-version", status=None).returncode:
        pytest.skip(f"this machine has no {flag}")
    with scenes(java, classes, f"-XX:{flag}", "-Xshare:off") as process:
        with recording(trace, "-e", "sched", "-p", process.pid):
            told = ask(process, "contend")
    assert_holder_is_named(trace, told)


@pytest.mark.parametrize("collector", quick_or_all("G1", "Parallel", "Serial"))
def test_the_collectors_pauses(java, classes, trace, collector):
    with scenes(java, classes, f"-XX:+Use{collector}GC") as process:
        ask(process, "collect")
        [before] = ask(process, "collections")["collections"]
        with recording(trace, "-p", process.pid):
            told = ask(process, "collect")
            [after] = ask(process, "collections")["collections"]
    count, ms = (int(now) - int(then) for now, then in zip(after, before, strict=True))
    pauses = report(trace, "pauses")
    assert pauses["pauses"] == count >= 3
    # The machine has two accounts of a pause, which begin at slightly different places.
    assert pauses["paused_ns"] / 1e6 == pytest.approx(ms, rel=0.25, abs=count)
    events = dump(trace, "--kind", "pause")
    for start, end in told["collected"]:
        within = [e["duration_ns"] for e in events if int(start) < e["time_ns"] < int(end)]
        assert 0 < sum(within) < int(end) - int(start)


def test_the_summary_blames_the_collector(java, classes, trace):
    with scenes(java, classes, "-XX:+UseSerialGC") as process:
        with recording(trace, "-p", process.pid):
            for _ in range(5):
                ask(process, "collect")
    findings = json.loads(tracectl("report", "-i", trace, "--json").stdout)["findings"]
    [finding] = [finding for finding in findings if finding["kind"] == "gc"]
    assert finding["impact_ns"] == report(trace, "pauses")["paused_ns"]
    assert f"garbage collector paused pid {process.pid}" in finding["text"]


def test_an_unknown_version_is_named_and_its_stacks_are_cut(java, classes, trace):
    with scenes(java, classes) as process:
        first = re.search(
            r"^(\w+)-.* (\S*libjvm.so)$", Path(f"/proc/{process.pid}/maps").read_text(), re.M
        )
        symbol = re.search(
            r"(\w+) \w \w*Abstract_VM_Version17_vm_major", run("nm", first[2]).stdout
        )
        if not symbol:
            pytest.skip("libjvm.so is stripped")
        with open(f"/proc/{process.pid}/mem", "wb") as memory:
            memory.seek(int(first[1], 16) + int(symbol[1], 16))
            memory.write(bytes([99]))
        with recording(trace, "-e", "cpu", "-p", process.pid) as client:
            ask(process, "shares")
    assert client.messages.count("HotSpot 99 is not known") == 1
    generated = [stack for stack in frames_of(trace, "sample") if "perf-" in str(stack)]
    assert len(generated) >= 100 and share_whole(generated) == 0
    said = client.messages + tracectl("report", "-i", trace).stdout
    assert "node --" not in said.lower()


def test_pauses_that_cannot_be_had_are_said_to_be(java, classes, trace):
    with scenes(java, classes, "-XX:-UsePerfData") as process:
        messages = record(trace, "-p", process.pid, "-d", "300ms").stderr
    assert messages.count("does not tell its pauses") == 1


def test_a_virtual_thread(java, classes, trace):
    if version_of(java) < 21:
        pytest.skip("virtual threads came with Java 21")
    idle = trace.with_name("idle.trc")
    with scenes(java, classes) as process:
        with recording(trace, "-e", "cpu", "-F", 4000, "-p", process.pid):
            [truth] = told_stacks(ask(process, "virtual"))
        # Now only their idle carrier gives them away.
        assert "has virtual threads" in record(idle, "-p", process.pid, "-d", "300ms").stderr
    assert "has virtual threads" in tracectl("report", "-i", trace).stderr
    stacks = through("Scenes.spin", shown(frames_of(trace, "sample")))
    whole = 0
    for stack in stacks:
        own = places(stack, "jvm")
        own = own[[place[0] for place in own].index("Scenes.spin") :][1 : len(truth)]
        # Frames that it has yet to return to since it last slept are still on the heap.
        assert own == truth[1:] or (own == truth[1 : 1 + len(own)] and not share_whole([stack]))
        whole += share_whole([stack]) and "java.util.concurrent.ForkJoinPool.runWorker" in names(
            stack
        )
    assert whole >= 10, commonest(map(names, stacks))


def test_javac(java, tmp_path, trace):
    """What runs for the first time just before an exit has gone when its name is looked for."""
    command = [java.with_name("javac"), "-d", tmp_path, SOURCES / "Scenes.java"]
    record(trace, "-e", "cpu", "--", *command)
    samples = dump(trace, "--frames", "--kind", "sample")
    stacks = [s["stack"] for s in samples if s["time_ns"] < samples[-1]["time_ns"] - 200e6]
    assert len(through("com.sun.tools.javac.main.JavaCompiler.compile", stacks)) >= 30
    assert share_whole(stacks) >= 0.99, commonest(map(names, through("[truncated]", stacks)))
