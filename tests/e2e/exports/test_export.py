"""Each export, read back by something that we did not write; and hostile text in every output."""

import collections
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.harness import dump, need, needs_root, record, report, run, tracectl, workload
from support.scripted import HOSTILE, MS, REAL_START, START, Script, hostile, profile

SVG = "{http://www.w3.org/2000/svg}"
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    script = profile()
    script.add("alloc", MS, stack=["main", "keep"], addr=0x1000, size=300, interval=1)
    script.add("alloc", MS, stack=["main", "drop"], addr=0x2000, size=700, interval=1)
    script.add("free", 2 * MS, addr=0x2000)
    return script.write(tmp_path_factory.mktemp("export") / "profile.trc")


@pytest.fixture(scope="module")
def nasty(tmp_path_factory):
    return hostile().write(tmp_path_factory.mktemp("hostile") / "hostile.trc")


def export(trace, form, *args):
    return tracectl("export", "--format", form, "-i", trace, *args, text=False).stdout


def folded(trace, *args):
    lines = export(trace, "folded", *args).decode().splitlines()
    return {stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)}


def pprof(trace, tmp_path, measure, *args):
    """The flat and cumulative figure of each function."""
    need("go")
    export(trace, "pprof", "--measure", measure, "-o", tmp_path / "p.pb.gz")
    text = run("go", "tool", "pprof", "-top", "-nodefraction=0", *args, tmp_path / "p.pb.gz").stdout
    rows = re.findall(r"^ *([\d.]+)\w* +\S+% +\S+% +([\d.]+)\w* +\S+%  (.*)", text, re.M)
    return {name: (float(flat), float(cumul)) for flat, cumul, name in rows}


def perfetto(trace, *args):
    """The packets as protoc prints them, each as a dictionary of dotted names to lists."""
    need("protoc")
    argv = ["protoc", "--decode=Trace", f"-I{HERE}", "perfetto_fields.proto"]
    done = run(*argv, input=export(trace, "perfetto", *args), text=False)
    assert not done.stderr
    packets, path = [], []
    for line in map(str.strip, done.stdout.decode().splitlines()):
        assert not line[0].isdigit(), "a field that Perfetto does not have"
        if line == "packet {":
            packets.append(collections.defaultdict(list))
        if line.endswith(" {"):
            path.append(line[:-2])
        elif line == "}":
            path.pop()
        else:
            key, value = line.split(": ", 1)
            packets[-1][".".join([*path[1:], key])].append(
                int(value) if value.isdigit() else value.strip('"')
            )
    return packets


def test_folded(trace):
    assert folded(trace) == {
        "main;parse;lex": 500,
        "main;walk;walk;walk;lex": 100,
        "main;walk;walk": 200,
        "main;[unknown]": 150,
        "[truncated];emit": 50,
    }
    assert folded(trace, "--tid", 11) == {"main;walk;walk": 200}
    assert folded(trace, "--measure", "heap") == {"main;keep": 300, "main;drop": 700}
    assert folded(trace, "--measure", "live") == {"main;keep": 300}


def test_flame_graph_boxes_are_as_wide_as_their_share(trace):
    boxes = {}
    for group in ElementTree.fromstring(export(trace, "flamegraph")).iter(f"{SVG}g"):
        box = {key: float(group[1].get(key)) for key in ("x", "y", "width")}
        boxes.setdefault(group[0].text.split("\n")[0], box)
    assert {
        name: boxes[name]["width"] / boxes["all"]["width"] for name in ("main", "parse", "walk")
    } == (pytest.approx({"main": 0.95, "parse": 0.5, "walk": 0.3}))
    assert boxes["walk"]["x"] == boxes["parse"]["x"] + boxes["parse"]["width"]
    assert boxes["lex"]["y"] < boxes["parse"]["y"] < boxes["main"]["y"]


def test_pprof(trace, tmp_path):
    cpu = pprof(trace, tmp_path, "cpu", "-unit=ms")
    assert (cpu["lex"], cpu["walk"], cpu["main"]) == ((600, 600), (200, 300), (0, 950))
    assert pprof(trace, tmp_path, "heap", "-unit=B")["drop"] == (700, 700)
    live = pprof(trace, tmp_path, "heap", "-unit=B", "-inuse_space")
    assert live == {"keep": (300, 300), "main": (0, 300)}


@needs_root
def test_pprof_of_waits(tmp_path):
    record(tmp_path / "t.trc", "--", workload("report_phases"), 0, 20, 0)
    assert pprof(tmp_path / "t.trc", tmp_path, "waits", "-unit=ms")["nap"][1] > 50


def test_perfetto(trace):
    packets = perfetto(trace)
    slices, open_slices, stacks, tables = collections.Counter(), {}, collections.Counter(), {}
    threads = {}
    for packet in packets:
        if packet["track_descriptor.uuid"]:
            parent = threads.get((packet["track_descriptor.parent_uuid"] or [0])[0])
            threads[packet["track_descriptor.uuid"][0]] = (
                parent or packet["track_descriptor.thread.tid"]
            )
        elif packet["track_event.type"] == ["TYPE_SLICE_BEGIN"]:
            open_slices[packet["track_event.track_uuid"][0]] = packet
        elif packet["track_event.type"] == ["TYPE_SLICE_END"]:
            begin = open_slices.pop(track := packet["track_event.track_uuid"][0])
            slices[threads[track][0], begin["track_event.name"][0]] += (
                packet["timestamp"][0] - begin["timestamp"][0]
            )
        elif packet["perf_sample.callstack_iid"]:
            frames = tables["callstacks", packet["perf_sample.callstack_iid"][0]]
            names = [tables["function_names", tables["frames", frame][0]][0] for frame in frames]
            stacks[";".join(names)] += 1
        for table, field in {
            "callstacks": "frame_ids",
            "frames": "function_name_id",
            "function_names": "str",
        }.items():
            for iid in packet[f"interned_data.{table}.iid"]:
                tables[table, iid] = packet[f"interned_data.{table}.{field}"]

    assert not open_slices and packets[0]["sequence_flags"] == [1]
    assert (slices[11, "running"], slices[11, "blocked"], slices[10, "read"]) == (
        210 * MS,
        750 * MS,
        5050000,
    )
    assert (stacks["main;parse;lex"], stacks.total()) == (500, 1000)
    assert [1000 * MS] in [packet["track_event.counter_value"] for packet in packets]
    (mark,) = [packet for packet in packets if packet["track_event.name"] == ["mark: halfway"]]
    assert mark["timestamp"] == [START + 500 * MS]


def test_perfetto_keeps_apart_threads_with_one_tid(tmp_path):
    script = Script().thread("app")
    for time, comm, pid in [(100, "first", 20), (200, "second", 20), (300, "third", 10)]:
        who = {"tid": 20, "pid": pid}
        script.add("fork", time * MS, comm=comm, start_ns=START + time * MS, parent_pid=10, **who)
        script.add("mark", (time + 1) * MS, text=comm, **who).add("exit", (time + 2) * MS, **who)
        script.add("mark", (time + 3) * MS, text=comm, **who)
    owners, marks, processes = {}, [], []
    for packet in perfetto(script.write(tmp_path / "t.trc")):
        processes += packet["track_descriptor.process.process_name"]
        for uuid in packet["track_descriptor.uuid"]:
            parents = [owners[parent] for parent in packet["track_descriptor.parent_uuid"]]
            own = [packet[f"track_descriptor.thread.{key}"] for key in ("thread_name", "pid")]
            owners[uuid] = (parents or [sum(own, [])])[0]
        if packet["track_event.type"] == ["TYPE_INSTANT"]:
            marks.append(packet["track_event.name"] + owners[packet["track_event.track_uuid"][0]])
    assert processes == ["app", "first", "second"]
    assert (
        marks[::2]
        == marks[1::2]
        == [
            ["mark: first", "first", 20],
            ["mark: second", "second", 20],
            ["mark: third", "third", 10],
        ]
    )


def call_slices(trace, *args):
    """Each as (callers and name, start, end), nested as Perfetto does: by a stable sort on time."""
    packets = perfetto(trace, *args)
    tracks = {
        packet["track_descriptor.uuid"][0]: []
        for packet in packets
        if "".join(packet["track_descriptor.name"]).startswith("calls")
    }
    slices = []
    for packet in sorted(packets, key=lambda packet: packet["timestamp"]):
        stack = tracks.get((packet["track_event.track_uuid"] or [0])[0])
        if stack is None:
            continue
        time = round((packet["timestamp"][0] - START) / MS)
        if packet["track_event.type"] == ["TYPE_SLICE_BEGIN"]:
            stack.append((packet["track_event.name"][0], time))
        else:
            slices.append((";".join(name for name, _ in stack), stack.pop()[1], time))
    assert not any(tracks.values())
    return sorted(slices)


def test_perfetto_nests_calls(tmp_path):
    script = Script().thread("app").thread("pool", tid=11)

    def call(name, depth, start, end, reported=None, how=0, tids=(10, 10), context=0):
        same = {"function": name, "depth": depth, "context": context}
        script.add("call", start * MS, tids[0], **same)
        length = (end - start) * MS
        script.add("call_end", (reported or end) * MS, tids[1], how=how, duration_ns=length, **same)

    call("outer", 0, 10, 90)
    call("inner", 1, 20, 40)
    call("left", 1, 50, 55, reported=80, how=4)
    call("first", 0, 100, 300, tids=(10, 11), context=0x1000)
    call("second", 0, 200, 400, context=0x2000)
    trace = script.write(tmp_path / "t.trc")
    assert call_slices(trace) == [
        ("first", 100, 300),
        ("outer", 10, 90),
        ("outer;inner", 20, 40),
        ("outer;left", 50, 55),
        ("second", 200, 400),
    ]
    assert call_slices(trace, "--from", "30ms", "--to", "150ms") == [
        ("first", 100, 150),
        ("outer", 30, 90),
        ("outer;inner", 30, 40),
        ("outer;left", 50, 55),
    ]


@needs_root
def test_perfetto_shows_a_static_probes_arguments(tmp_path):
    if "Provider: python" not in run("readelf", "-n", "/usr/bin/python3").stdout:
        pytest.skip("this Python has no static probes")
    trace, script = tmp_path / "t.trc", "import sys; sys.audit('counted')"
    record(trace, "-e", "usdt:python:audit/str0", "--", "/usr/bin/python3", "-S", "-c", script)
    (fields,) = (e["fields"] for e in dump(trace, "--kind", "tracepoint") if "counted" in str(e))
    prefix = "track_event.debug_annotations."
    (packet,) = (p for p in perfetto(trace) if p[prefix + "string_value"] == ["counted"])
    assert packet[prefix + "name"] == ["arg0", "arg1"]
    assert packet[prefix + "uint_value"] == [fields["arg1"]]
    shown = re.search(r"counted.* arg1=(\w+)", tracectl("dump", "-i", trace).stdout)[1]
    assert int(shown, 0) == fields["arg1"]


@needs_root
def test_perfetto_of_real_calls(tmp_path):
    program = shutil.copy(workload("report_phases"), tmp_path)
    record(tmp_path / "t.trc", "--call", "main", "--call", "nap", "--", program, 0, 3, 0)
    slices = call_slices(tmp_path / "t.trc")
    assert [name for name, _, _ in slices] == ["main"] + ["main;nap"] * 3
    assert all(end - start >= 4 for _, start, end in slices)
    threads = [
        packet["track_descriptor.thread.thread_name"] for packet in perfetto(tmp_path / "t.trc")
    ]
    assert sum(threads, []) == ["report_phases"]


def test_perf_data_on_a_pipe(trace):
    data = export(trace, "perf")
    done = tracectl("report", "stat", "--json", "-i", "-", input=data, text=False)
    values = {row["name"]: row["value"] for row in json.loads(done.stdout)["rows"]}
    assert values["cpu-clock"] == 1000 * MS


def test_rows_have_the_host_and_the_wall_clock(trace):
    rows = [json.loads(line) for line in export(trace, "rows").splitlines()]
    assert len({tuple(row) for row in rows}) == 1
    assert sum(row["kind"] != "finding" for row in rows) == len(dump(trace))
    (mark,) = [row for row in rows if row["kind"] == "mark"]
    assert (mark["host"], mark["time_ns"], mark["name"]) == (
        "scripted",
        REAL_START + 500 * MS,
        "halfway",
    )
    assert sum(row["duration_ns"] for row in rows if row["name"] == "read") == 5050000


VIEWS = [
    "summary",
    "info",
    "stat",
    "flat",
    "tree",
    "graph",
    "syscalls",
    "sched",
    "maps",
    "heap",
    "waits",
]


def assert_only_text(output):
    text = output.decode()
    assert text and not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u202e]", text)
    return text


@pytest.mark.parametrize("view", VIEWS)
def test_hostile_text_in_views(nasty, view):
    done = tracectl("report", view, "-i", nasty, text=False)
    assert "\nline" not in assert_only_text(done.stdout) + assert_only_text(done.stderr)
    done = tracectl("report", view, "-i", nasty, "--json", text=False)
    assert json.loads(assert_only_text(done.stdout))["lost"] == len(HOSTILE)


def test_hostile_text_comes_back_from_json(nasty):
    wanted = {
        re.sub("[\udc80-\udcff]", "\ufffd", text.decode(errors="surrogateescape"))
        for text in HOSTILE
    }
    assert {row["function"] for row in report(nasty, "flat")["rows"]} == wanted | {"main"}
    assert {event["text"] for event in dump(nasty, "--kind", "mark")} == wanted
    assert {json.loads(line)["name"] for line in export(nasty, "rows").splitlines()} > wanted


def test_hostile_text_in_dump_diff_and_exports(nasty, tmp_path):
    assert "\nline" not in assert_only_text(tracectl("dump", "-i", nasty, text=False).stdout)
    plain = profile().write(tmp_path / "plain.trc")
    assert_only_text(
        tracectl("diff", plain, nasty, "--flamegraph", tmp_path / "d.svg", text=False).stdout
    )
    for svg in (export(nasty, "flamegraph"), (tmp_path / "d.svg").read_bytes()):
        tags = collections.Counter(
            node.tag.removeprefix(SVG) for node in ElementTree.fromstring(svg).iter()
        )
        assert (
            set(tags) == {"svg", "style", "script", "g", "title", "rect", "text"}
            and tags["script"] == 1
        )
    assert [(stack.count(";"), weight) for stack, weight in folded(nasty).items()] == [
        (2, 10)
    ] * len(HOSTILE)
    assert pprof(nasty, tmp_path, "cpu", "-sample_index=samples")["main"] == (0, 10 * len(HOSTILE))
    assert sum(bool(packet["perf_sample.tid"]) for packet in perfetto(nasty)) == 10 * len(HOSTILE)


def test_hostile_text_in_graphviz(nasty):
    need("dot")
    drawn = run("dot", "-Tsvg", input=tracectl("report", "graph", "-i", nasty).stdout)
    lines = [node.text for node in ElementTree.fromstring(drawn.stdout).iter(f"{SVG}text")]
    assert not drawn.stderr and {HOSTILE[0].decode(), HOSTILE[1].decode()} <= set(lines)
