"""report and dump, on scripted traces whose figures are known."""

import json
import random
import re
import subprocess

import pytest
from support.harness import (
    TRACECTL,
    dump,
    need,
    needs_root,
    record,
    report,
    rows_by,
    run,
    tracectl,
    workload,
)
from support.scripted import BLOCKED, MS, START, Script, profile


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return profile().write(tmp_path_factory.mktemp("report") / "profile.trc")


def shares(trace, *args, key="function"):
    return {
        name: (row["self"], row["cumul"])
        for name, row in rows_by(key, trace, "flat", *args).items()
    }


def test_flat_counts_recursion_once(trace):
    assert shares(trace) == {
        "lex": (600, 600),
        "walk": (200, 300),
        "[unknown]": (150, 150),
        "emit": (50, 50),
        "main": (0, 950),
        "parse": (0, 500),
    }
    whole = report(trace, "flat")
    assert (whole["view"], whole["complete"], whole["lost"]) == ("flat", True, 0)
    assert (whole["samples"], whole["truncated"]) == (1000, 50)


def test_flat_options(trace):
    assert list(shares(trace, "--limit", 2)) == ["lex", "walk"]
    assert list(shares(trace, "--sort", "cumul"))[:3] == ["main", "lex", "parse"]
    assert set(shares(trace)) - set(shares(trace, "--strip-unknown")) == {"[unknown]"}
    assert shares(trace, "--by", "object", key="object") == {"/bin/scripted": (1000, 1000)}
    assert shares(trace, "--by", "process", key="comm") == {"app": (800, 800), "other": (200, 200)}
    assert shares(trace, "--by", "thread", key="tid")[11] == (200, 200)
    assert rows_by("function", trace, "flat", "--by", "line")["lex"]["file"] == "scripted.c"


@pytest.mark.parametrize(
    "options, samples",
    [
        ("--pid 20", 200),
        ("--tid 10,11", 800),
        ("--comm hel*", 200),
        ("--cpu 1", 200),
        ("--from 100ms --to 199ms", 100),
        ("--from -50ms", 50),
        ("--to -0.9s", 101),
        ("--pid 99", 0),
    ],
)
def test_filters(trace, options, samples):
    assert report(trace, "flat", *options.split())["samples"] == samples
    assert len(dump(trace, "--kind", "sample", *options.split())) == samples


def test_events_are_never_mixed(tmp_path):
    script = Script().samples(["a"], 3).samples(["b"], 9, event="cache-misses")
    trace = script.write(tmp_path / "two.trc")
    assert shares(trace) == {"a": (3, 3)}
    assert shares(trace, "--event", "cache-misses") == {"b": (9, 9)}
    assert (
        "cache-misses" in tracectl("report", "flat", "-i", trace, "--event", "x", status=1).stderr
    )


def test_tree_both_ways(trace):
    def outline(*args):
        rows = report(trace, "tree", *args)["rows"]
        return [(row["depth"], row["function"], row["cumul"]) for row in rows]

    assert outline("--min-percent", 20) == [
        (0, "main", 950),
        (1, "parse", 500),
        (2, "lex", 500),
        (1, "walk", 300),
        (2, "walk", 300),
    ]
    assert outline("--callers")[:4] == [
        (0, "lex", 600),
        (1, "parse", 500),
        (2, "main", 500),
        (1, "walk", 100),
    ]


def test_graph_weighs_edges_and_bridges_what_it_leaves_out(tmp_path, trace):
    edges = {
        (row["caller"], row["function"]): row["cumul"] for row in report(trace, "graph")["rows"]
    }
    assert (edges["main", "walk"], edges["walk", "walk"], edges["walk", "lex"]) == (300, 300, 100)
    pruned = report(trace, "graph", "--max-nodes", 1, "--min-percent", 55)["rows"]
    assert [row["function"] for row in pruned] == ["lex"]
    bridged = report(trace, "graph", "--min-percent", 55)["rows"][-1]
    assert (bridged["caller"], bridged["cumul"], bridged["indirect"]) == ("main", 600, True)

    need("dot")
    plain = run("dot", "-Tplain", input=tracectl("report", "graph", "-i", trace).stdout).stdout
    assert plain.count("\nedge ") == sum(caller is not None for caller, _ in edges)


def test_a_limited_graph_keeps_its_edges(trace):
    text = tracectl("report", "graph", "-i", trace, "--limit", 2).stdout
    assert (text.count("fillcolor"), text.count(" -> ")) == (2, 2)  # walk calls itself and lex.


def test_syscalls(trace):
    rows = rows_by("name", trace, "syscalls")
    read = rows["read"]
    assert list(rows) == ["read", "write"]
    assert (read["calls"], read["errors"], read["total_ns"], read["max_ns"]) == (
        100,
        10,
        5050000,
        100000,
    )
    assert (read["p50_ns"], read["p99_ns"]) == pytest.approx((50000, 99000), rel=0.01)


def test_sched_cuts_states_at_the_edges_of_the_range(trace):
    def helper(*args):
        row = rows_by("tid", trace, "sched", *args)[11]
        times = [row[f"{state}_ns"] / MS for state in ("running", "runnable", "blocked")]
        return (*times, row["switches"], row["migrations"])

    assert helper() == (210, 40, 750, 2, 1)
    assert helper("--from", "700ms", "--to", "810ms") == (100, 10, 0, 1, 0)
    assert helper("--from", "100ms", "--to", "200ms") == (0, 0, 100, 0, 0)


def test_sched_counts_the_switches_that_are_missing(trace, tmp_path):
    assert not report(trace, "sched")["notes"]
    script = Script(events="sched").thread("app").add("switch_in", 1 * MS)
    for time in (2, 5, 9):
        script.add("switch_out", time * MS, state=BLOCKED)
    gappy = script.add("switch_in", 10 * MS).write(tmp_path / "gappy.trc")
    (note,) = report(gappy, "sched")["notes"]
    assert "lacks 2 of the switches" in note and "up to 7.00 ms" in note
    (note,) = report(gappy, "sched", "--from", "6ms")["notes"]
    assert "lacks 1 of the switches" in note and "up to 3.00 ms" in note


def test_sched_invents_nothing_without_switches(tmp_path):
    trace = Script(events="cpu").thread("app").samples(["a"], 5).write(tmp_path / "cpu.trc")
    assert report(trace, "sched")["rows"] == []
    assert "-e sched" in tracectl("report", "sched", "-i", trace).stdout
    assert "On the CPU" in tracectl("report", "-i", trace).stdout


def test_maps_keep_the_faults_of_what_was_unmapped(tmp_path):
    script = Script().thread("app")
    script.add("mapping", 1, start=0x1000, size=0x3000, prot=3, path="/first")
    script.add("fault", 2, addr=0x1000).add("fault", 3, addr=0x3FFF, major=1)
    script.add("mapping", 4, start=0x1000, size=0x3000, prot=1, path="/second")
    rows = rows_by("object", script.write(tmp_path / "maps.trc"), "maps")
    assert {name: (row["start"], row["end"], row["faults"]) for name, row in rows.items()} == {
        "/first": ("0x1000", "0x4000", 2),
        "/second": ("0x1000", "0x4000", 0),
    }


def test_stat_subtracts_what_came_before(tmp_path):
    script = Script().thread("app").add("usage", 0, cpu_ns=900 * MS, minor_faults=70)
    script.add("fork", 1, tid=11, parent_pid=10, parent_tid=10, comm="young")
    script.add("usage", 999 * MS, last=1, cpu_ns=1300 * MS, minor_faults=100)
    script.add("usage", 999 * MS, tid=11, last=1, cpu_ns=100 * MS, minor_faults=5)
    script.samples(["a"], 4, event="cycles").samples(["a"], 6, event="instructions")
    trace = script.write(tmp_path / "stat.trc")
    rows = rows_by("name", trace, "stat")
    assert (rows["cpu-time"]["value"], rows["cpu-time"]["ratio"]) == (500 * MS, 0.5)
    assert (rows["page-faults"]["value"], rows["instructions"]["ratio"]) == (35, 1.5)
    assert "cpu-time" not in rows_by("name", trace, "stat", "--from", "1ms")


def test_summary_fits_a_screen_and_says_what_to_type(trace):
    text = tracectl("report", "-i", trace).stdout
    assert len(text.splitlines()) <= 45
    for part in ("3 threads in 2 processes", "lex", "read", "50 of 1,000 stacks", "nothing lost"):
        assert part in text
    summary = report(trace, "summary")
    assert summary["blocked_ns"] == 750 * MS
    assert tracectl(*summary["next"].split()[1:]).stdout


def test_summary_sets_sleepers_aside_and_its_advice_can_be_pasted(tmp_path):
    script = Script(events="sched").thread("busy").thread("idle", tid=11, state=BLOCKED)
    script.add("syscall", 1000 * MS, tid=11, nr=202, duration_ns=1000 * MS, flags=3)
    trace = script.samples(["spin"], 9).write(tmp_path / "it's $(odd)\n.trc")
    text = tracectl("report", "-i", trace).stdout
    assert "running (100%)" in text and "1 thread that slept" in text and "futex" not in text
    advice = report(trace, "summary", "--tid", "10,11", "--to", "4ms")["next"]
    pasted = run("bash", "-c", f"{advice} --json", env={"PATH": f"{TRACECTL.parent}:/bin"})
    assert json.loads(pasted.stdout)["samples"] == 5


def test_every_reader_says_once_what_was_lost(tmp_path):
    script = profile().add("note", 1, text="a file was unreadable", tid=0, pid=0)
    for time in (2, 3):
        script.add("lost", time, count=21, what="syscall", cure="raise --buffer", tid=0, pid=0)
    trace = script.write(tmp_path / "lost.trc")
    for command in ("report", "report flat --pid 20", "dump -k mark", "export --format folded"):
        errors = tracectl(*command.split(), "-i", trace).stderr
        assert re.search(r"lost 42 events \(syscall\).*raise --buffer", errors)
        assert "a file was unreadable" in errors
    assert report(trace, "sched")["lost"] == 42


NONSENSE = {
    "thread": "state state_since_ns",
    "fork": "parent_pid parent_tid",
    "exec": "old_tid",
    "exit": "status",
    "signal": "signal",
    "mapping": "start size prot",
    "mmap": "op addr size",
    "usage": "last cpu_ns user_ns system_ns",
    "clock": "real_ns",
    "mark": "",
    "sample": "period",
    "fault": "addr",
    "syscall": "nr duration_ns ret flags",
    "switch_in": "",
    "switch_out": "state syscall",
    "wakeup": "waker waker_tid period_ns",
    "wait": "flags syscall one_in",
    "call_end": "duration_ns depth",
    "alloc": "addr size interval",
    "free": "addr size",
    "access": "flags addr size level",
}


@pytest.mark.parametrize("seed", range(3))
def test_events_that_make_no_sense_crash_nothing(tmp_path, seed):
    chance, script = random.Random(seed), Script(events="sched")
    for time in range(3000):
        kind = chance.choice(list(NONSENSE))
        fields = {
            name: chance.choice([0, 1, 2, 3, 99, 2**32, -1]) for name in NONSENSE[kind].split()
        }
        if kind in ("sample", "wait", "alloc"):
            fields["stack"] = chance.choices(["a", "b", "?", "!99"], k=chance.randrange(4))
        script.add(
            kind,
            time * 1000,
            chance.randrange(4),
            chance.randrange(3),
            chance.choice([0, -1]),
            **fields,
        )
    trace = script.write(tmp_path / "t.trc", end=3 * MS)
    for view in ("summary", "stat", "tree", "graph", "sched", "maps"):
        assert report(trace, view)["rows"]
    assert report(trace, "flat", "--by", "process")["rows"] and len(dump(trace)) >= 3000
    for form in ("folded", "flamegraph", "pprof", "perfetto", "rows"):
        assert tracectl("export", "--format", form, "-i", trace, text=False).stdout
    assert tracectl("report", "-i", trace, "--html", "-").stdout.endswith("</html>\n")
    tracectl("diff", trace, trace, "--fail-above", 0)


@pytest.mark.parametrize(
    "view, keys",
    [
        *[
            (f"flat --by {by}", "function object self cumul")
            for by in ("function", "line", "object", "thread", "process")
        ],
        ("histogram lex", "address samples instruction file line"),
        ("syscalls", "name calls errors total_ns p50_ns p99_ns max_ns"),
        ("sched", "pid tid comm running_ns runnable_ns blocked_ns switches migrations"),
    ],
)
def test_json_has_the_promised_keys(trace, view, keys):
    result = report(trace, *view.split())
    assert (result["view"], result["complete"], result["lost"]) == (view.split()[0], True, 0)
    assert result["rows"] and all(set(keys.split()) <= set(row) for row in result["rows"])


def test_dump(trace):
    events = dump(trace)
    assert [event["time_ns"] for event in events] == sorted(event["time_ns"] for event in events)
    last = [event for event in events if event["kind"] == "sample"][-1]
    assert (last["time_ns"], last["pid"], last["tid"], last["cpu"]) == (START + 999 * MS, 20, 20, 0)
    assert (last["event"], last["stack"]) == ("cpu-clock", ["emit", "[truncated]"])
    assert dump(trace, "--limit", 7) == events[:7]
    assert re.fullmatch(
        r' +0\.500000 \[000\] app 10/10 +mark text="halfway"\n',
        tracectl("dump", "-i", trace, "-k", "mark").stdout,
    )


@pytest.mark.parametrize(
    "command",
    [
        "report --json",
        "report flat --from -50ms",
        "report sched",
        "report stat",
        "report maps",
        "dump --to 0.5s",
    ],
)
def test_a_pipe_reads_as_its_file_does(trace, command):
    piped = tracectl(
        *command.split(), "-i", "-", input=trace.read_bytes(), text=False
    ).stdout.decode()
    assert piped.replace("-i -", f"-i {trace}") == tracectl(*command.split(), "-i", trace).stdout


def test_dump_prints_before_its_pipe_ends(trace):
    argv = [TRACECTL, "dump", "-i", "-", "--json", "-k", "mark"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdin.write(trace.read_bytes()[:-1])
        reader.stdin.flush()
        assert json.loads(reader.stdout.readline())["text"] == "halfway"


@needs_root
def test_histogram_agrees_with_objdump(tmp_path):
    need("objdump")
    program = workload("report_phases")
    record(tmp_path / "t.trc", "-e", "cpu", "--", program, 200, 0, 0)
    listing = run(
        "objdump", "-d", "-Mintel", "--no-show-raw-insn", "--disassemble=burn", program
    ).stdout
    mnemonics = {int(at, 16): name for at, name in re.findall(r"^ +(\w+):\t(\w+)", listing, re.M)}
    rows = report(tmp_path / "t.trc", "histogram", "burn")["rows"]
    assert sum(row["samples"] for row in rows) == shares(tmp_path / "t.trc")["burn"][0] > 100
    for row in rows:
        # Conditional jumps have two names each.
        theirs, ours = mnemonics[int(row["address"], 16)], row["instruction"].split()[0]
        assert theirs == ours or theirs[0] == ours[0] == "j"
        assert row["file"].endswith("report_phases.c") and row["line"]
    errors = tracectl("report", "histogram", "brun", "-i", tmp_path / "t.trc", status=1).stderr
    assert "did you mean 'burn'" in errors
