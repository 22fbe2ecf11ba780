"""Go's stacks and goroutines, against what runtime.Stack says of the same places."""

import os
import re
import sys
from collections import Counter, namedtuple
from types import SimpleNamespace

import pytest

from support.harness import (
    ROOT,
    dump,
    needs_root,
    record,
    recording,
    report,
    run,
    running,
    tracectl,
    wait_until,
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
from support.stack_checks import commonest, in_order

pytestmark = needs_root

BUILDS = {
    "stripped": ("0", "-ldflags=-s -w"),
    "cgo": ("1", "-buildmode=pie"),
}
if FOLDER:  # Its build is too slow for `make check`.
    BUILDS["library"] = ("1", "-buildmode=c-shared")
JOBS = ["outer", "walk", "readClock", "raise", "grow", "askParent", "converse"]
JOBS_WITH_C = ["callC", "callThroughC", "startThread"]
LOADER = "void Serve(void); int main(void) { Serve(); }"
CALL = r"^(?!created by)(\S+)\(.*\)\n\t(\S+):(\d+)"

Goroutine = namedtuple("Goroutine", "id state frames")


def is_shown(function):
    """runtime.Stack leaves out the runtime's own functions, and the wrappers that go adds."""
    return not re.match(
        r"runtime\.|internal/|runtime/|_cgoexp_|crosscall2|main\.tellStack", function
    )


def ask(process, job):
    """The goroutines that the job told of."""
    process.stdin.write(job + "\n")
    process.stdin.flush()
    text = "".join(iter(lambda: process.stdout.readline() or pytest.fail("it died"), "done\n"))
    return [
        Goroutine(
            int(number),
            state.split(",")[0],
            [
                (function, os.path.basename(file), int(line))
                for function, file, line in re.findall(CALL, calls, re.M)
                if is_shown(function)
            ],
        )
        for number, state, calls in re.findall(r"goroutine (\d+) \[(.*?)\]:\n(.*?)\n\n", text, re.S)
    ]


def settled(process):
    """All goroutines but the two that serve this question, if none of them can run."""
    others = [
        goroutine
        for goroutine in ask(process, "all")[1:]
        if "main.serve" not in [frame[0] for frame in goroutine.frames]
    ]
    return all(goroutine.state not in ("running", "runnable") for goroutine in others) and others


@pytest.fixture(scope="module", params=versions("go", "go"))
def go(request):
    return request.param


@pytest.fixture(scope="module", params=BUILDS)
def subject(request, go, tmp_path_factory):
    """One recording of all jobs, and the truth about each."""
    directory = tmp_path_factory.mktemp("go")
    program, trace = directory / "subject", directory / "trace.trc"
    cgo, flag = BUILDS[request.param]
    env = {**os.environ, "CGO_ENABLED": cgo, "CC": "gcc", "GOFLAGS": "-buildvcs=false"}
    run(go, "build", flag, "-o", program, cwd=ROOT / "tests/workloads/go_subject", env=env)
    if request.param == "library":
        library, program = program, directory / "loader"
        run("gcc", "-o", program, "-x", "c", "-", "-x", "none", library, input=LOADER)
    with running(program) as process:
        for job in ["park"] + ["sleepInC"] * int(cgo):
            ask(process, job)
        parked = wait_until(lambda: settled(process), "the goroutines to park")
        # The job that raises signals makes 400,000 of these a second, and is there for its samples.
        quiet = "--syscalls", "!tgkill,!rt_sigreturn"
        with recording(trace, "-F", 2000, *quiet, "-p", process.pid) as client:
            told = {job: ask(process, job) for job in JOBS + JOBS_WITH_C * int(cgo)}
    assert "warning" not in client.messages
    samples = dump(trace, "--frames", "--kind", "sample")
    return SimpleNamespace(trace=trace, told=told, parked=parked, samples=samples)


@pytest.mark.skipif(not FOLDER, reason="its build is too slow for `make check`")
def test_python_keeps_its_frames_after_it_loads_a_go_library(tmp_path, trace):
    env = {**os.environ, "CGO_ENABLED": "1", "CC": "gcc", "GOFLAGS": "-buildvcs=false"}
    library, source = tmp_path / "subject.so", ROOT / "tests/workloads/go_subject"
    run("go", "build", "-buildmode=c-shared", "-o", library, cwd=source, env=env)
    script = f"""if True:
        import ctypes, time
        def spin():
            while time.thread_time() < 1.5:
                pass
        time.sleep(0.2)
        ctypes.CDLL("{library}")
        spin()"""
    assert "runs both go and python" in record(trace, "--", sys.executable, "-c", script).stderr
    assert all("spin" in names(stack) for stack in frames_of(trace, "sample")[-400:-200])


def assert_as_told(stacks, goroutine, at_least=1):
    """The innermost function told its stack from another line than the one where it works."""
    truth = [(*goroutine.frames[0][:2], None), *goroutine.frames[1:]]
    shown = [[frame for frame in stack if is_shown(frame["function"])] for stack in stacks]
    assert_stacks_match(shown, "go", truth, at_least)


def stacks_of(subject, job):
    """The samples that carry the id of the job's goroutine, and that goroutine."""
    if job not in subject.told:
        pytest.skip("this build has no C")
    [goroutine] = subject.told[job]
    return [s["stack"] for s in subject.samples if s["goroutine"] == goroutine.id], goroutine


def through(function, stacks):
    return [stack for stack in stacks if function in names(stack)]


def outside_signals(stacks):
    """A handler's stack is a third one, for which that of a callback's C is not copied."""
    return [stack for stack in stacks if not re.search("sigtramp|restore_rt", str(names(stack)))]


def test_inlined_calls_have_their_lines(subject):
    stacks, goroutine = stacks_of(subject, "outer")
    assert [frame[0] for frame in goroutine.frames[1:3]] == ["main.inlined", "main.inlinedTwice"]
    assert_as_told(stacks, goroutine, at_least=100)


@pytest.mark.parametrize(
    "job, function",
    [("walk", "runtime.systemstack"), ("readClock", "time.now"), ("raise", "runtime.sigtramp")],
)
def test_a_stack_goes_on_from_the_threads_to_the_goroutines(subject, job, function):
    stacks, goroutine = stacks_of(subject, job)
    stacks = through(function, stacks)
    assert_as_told(stacks, goroutine, at_least=5)
    assert share_whole(stacks) == 1, commonest(map(names, stacks))


def test_a_growing_stack_is_charged_to_the_function_that_needs_it(subject):
    stacks = [names(s["stack"]) for s in subject.samples if s["goroutine"]]
    copying = [stack for stack in stacks if "runtime.copystack" in stack]
    whole = ["runtime.morestack", "main.descend", "main.grow.func1", "runtime.goexit"]
    assert sum(in_order(whole, stack) for stack in copying) >= 20, commonest(copying)


def test_no_stack_ends_early_without_a_mark(subject):
    roots = {"runtime.goexit", "runtime.mstart", "runtime.mcall", "runtime.clone", "clone3"}
    roots |= {"__clone3", "_start", "[truncated]"}
    stacks = [names(sample["stack"]) for sample in subject.samples]
    # The scheduler may take over in morestack, and the thread then has no goroutine.
    early = [
        stack
        for stack in stacks
        if stack[-1] not in roots and stack[-2:] != ["runtime.newstack", "runtime.morestack"]
    ]
    assert not early, commonest(early)
    cut = [stack for stack in stacks if "[truncated]" in stack]
    assert len(cut) <= len(stacks) / 100, commonest(cut)


def test_c_is_above_the_go_that_called_it(subject):
    stacks, goroutine = stacks_of(subject, "callC")
    assert_as_told(through("c_spin", stacks), goroutine, at_least=100)


def test_a_callback_has_c_between_its_go_frames(subject):
    stacks, goroutine = stacks_of(subject, "callThroughC")
    stacks = outside_signals(stacks)
    assert_as_told(stacks, goroutine, at_least=100)
    order = ["main.calledBack", "c_call_back", "main.callThroughC"]
    assert all(in_order(order, names(stack)) for stack in through("main.spin", stacks))


def test_a_thread_that_c_started_calls_go(subject):
    stacks, goroutine = stacks_of(subject, "startThread")
    stacks = outside_signals(stacks)
    assert_as_told(stacks, goroutine, at_least=100)
    order = ["main.calledByThread", "c_thread", "start_thread"]
    assert all(in_order(order, names(stack)) for stack in through("main.spin", stacks))


def test_each_sample_of_a_job_has_its_goroutine(subject):
    [goroutine] = subject.told["walk"]
    found = Counter(s["goroutine"] for s in subject.samples if "main.walk" in names(s["stack"]))
    assert set(found) == {goroutine.id}


def test_syscalls_have_their_goroutine(subject):
    [goroutine] = subject.told["askParent"]
    calls = dump(subject.trace, "--kind", "syscall")
    assert [c["goroutine"] for c in calls if c["name"] == "getppid"] == [goroutine.id] * 10
    text = tracectl("dump", "-i", subject.trace, "--kind", "syscall").stdout
    assert len(re.findall(rf"getppid\(.* goroutine={goroutine.id}$", text, re.M)) == 10
    asleep = {goroutine.id for goroutine in subject.parked if goroutine.state == "syscall"}
    assert asleep <= {call.get("goroutine") for call in calls if call.get("unfinished")}


def test_a_wait_and_its_waker(subject):
    told = {goroutine.frames[0][0]: goroutine for goroutine in subject.told["converse"]}
    waits = through("main.converse.func1", frames_of(subject.trace, "wait"))
    assert_as_told(waits, told["main.receive"])
    assert_as_told(frames_of(subject.trace, "wakeup"), told["main.send"])


def test_threads_that_sleep_throughout(subject):
    waits = frames_of(subject.trace, "wait")
    asleep = [goroutine for goroutine in subject.parked if goroutine.state == "syscall"]
    assert len(asleep) == 2 + ("callC" in subject.told)
    for goroutine in asleep:
        own = through(goroutine.frames[-1][0], waits)
        assert_as_told(own, goroutine)
    # A wait outside a syscall may be for a page of the very stack, which the kernel is moving.
    rows = report(subject.trace, "waits")["rows"]
    stacks = [row["stack"] for row in rows if row["stack"] and row["syscall"]]
    assert not [stack for stack in stacks if "[truncated]" in stack]


def test_tasks_are_the_goroutines(subject):
    listed = Counter()
    events = dump(subject.trace, "--frames", "--kind", "tasks")
    for event in (event for event in events if event["time_ns"] == events[-1]["time_ns"]):
        frames = tuple(place for place in places(event["stack"], "go") if is_shown(place[0]))
        if not {"main.serve", "runtime.bgscavenge", "runtime.ensureSigM.func1"} & set(
            names(event["stack"])
        ):
            listed[event["state"], frames] += event["count"]
    # If one of those three is running just then, it has no stack to be known by.
    assert listed.pop(("running", ()), 0) <= 3
    assert listed == Counter((g.state, tuple(g.frames)) for g in subject.parked)
    first = report(subject.trace, "tasks")["rows"][0]
    assert (first["count"], first["runtime"], first["state"]) == (5, "go", "chan receive")
    assert "main.awaitValue" in first["stack"]


def test_the_compiler(go, trace):
    env = {**os.environ, "CGO_ENABLED": "0"}
    packages = ["unicode", "unicode/utf8", "unicode/utf16", "math/bits", "container/list"]
    record(trace, "-e", "cpu", "-F", 4000, "--", go, "build", "-a", *packages, env=env)
    stacks = frames_of(trace, "sample", "--comm", "compile")
    assert len(through("cmd/compile/internal/ssa.Compile", stacks)) >= 100
    assert share_whole(stacks) >= 0.99, commonest(map(names, through("[truncated]", stacks)))


def test_an_unknown_version_is_named(go, tmp_path, trace):
    program = tmp_path / "subject"
    env = {**os.environ, "CGO_ENABLED": "0", "GOFLAGS": "-buildvcs=false"}
    run(go, "build", "-o", program, cwd=ROOT / "tests/workloads/go_subject", env=env)
    program.write_bytes(re.sub(rb"go1\.\d\d", b"go1.99", program.read_bytes()))
    done = record(trace, "-e", "cpu", "--", program, input="walk\n")
    assert done.stderr.count("Go 1.99") == 1
    stacks = through("runtime.callers.func1", frames_of(trace, "sample"))
    assert stacks and share_whole(stacks) == 0


CLOCKS = """package main
import ("bytes"; "runtime"; "time")
var kept [][]byte
func readClock(done chan bool) {
    runtime.LockOSThread()
    for i := 0; i < 200000; i++ { time.Now() }
    done <- true
    select {}
}
func main() {
    time.Sleep(200 * time.Millisecond)
    for i, done := 0, make(chan bool); i < 40; i++ {
        kept = append(kept, bytes.Repeat([]byte{1}, 700<<10))
        go readClock(done)
        <-done
    }
}"""


def test_the_vdso_is_left_where_a_threads_block_lies_far_above_its_stack(go, trace, tmp_path):
    """Without cgo, both come from Go's heap, and what lies between them is no stack."""
    (tmp_path / "main.go").write_text(CLOCKS)
    run(go, "build", "main.go", cwd=tmp_path, env={**os.environ, "CGO_ENABLED": "0"})
    record(trace, "-e", "cpu", "--", tmp_path / "main")
    stacks = [sample["stack"] for sample in dump(trace, "--kind", "sample")]
    roots = Counter(stack[-1] for stack in stacks if stack[:2] == ["clock_gettime", "time.now"])
    assert roots.keys() == {"runtime.goexit"}, roots
