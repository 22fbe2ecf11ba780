"""Exchange with perf: recordings from real hardware, perf's own recordings, and bad files."""

import json
import random
import re
import struct
from collections import Counter

import pytest

from support.harness import (
    BUILD,
    dump,
    needs_root,
    record,
    report,
    rows_by,
    run,
    tracectl,
    workload,
)
from support.perf_data import AUX, AUXTRACE, ITRACE_START, LOST, PerfData, run_perf, shared

SAMPLES = {
    "quipper/perf.data.singleprocess-3.8": 13,
    "quipper/perf.data.callgraph-3.8": 1768,
    "quipper/perf.data.i686-3.4": 703,
    "quipper/perf.data.lost_samples-4.4": 191,
    "quipper/perf.data.ctx_switch_namespaces-4.14": 2,
    "quipper/perf.data.piped.header_features_aligned-6.12": 9,
    "quipper/perf.data.hybrid_topology": 7,
    "quipper/perf.data.weight_struct": 14,
    "quipper/perf.data.intel_pt-4.14": 15,
    "linux-perf-data/sleep.data": 7,
    "linux-perf-data/sleep.compressed.pipe.data": 8,
}


def samples(path):
    return dump(path, "--kind", "sample")


def perf_samples(path, fields="tid,time,period,event,ip"):
    """perf's view of each sample, as its words."""
    text = run_perf("script", "-i", path, "--ns", "-G", "--no-itrace", "-F", fields)
    return [line.split() for line in text.splitlines()]


@pytest.mark.parametrize("name", SAMPLES)
def test_real_recording_has_its_samples_and_perf_reads_them_back(name, trace, tmp_path):
    said = tracectl("import", shared(name), "-o", trace).stderr
    ours = samples(trace)
    assert len(ours) == SAMPLES[name] and f"Imported {SAMPLES[name]:,} samples" in said
    assert report(trace, "info")["complete"]
    assert tracectl("report", "-i", shared(name)).stdout

    exported = tmp_path / "perf.data"
    tracectl("export", "--format", "perf", "-i", trace, "-o", exported)
    theirs = perf_samples(exported)
    time = "{}.{:09}:".format
    assert sorted(row[:4] for row in theirs) == sorted(
        [str(s["tid"]), time(*divmod(s["time_ns"], 10**9)), str(s["period"]), s["event"] + ":"]
        for s in ours
    )
    # perf 6.1 cannot read the others.
    if name.startswith("quipper") and "weight" not in name:
        assert sorted(theirs) == sorted(perf_samples(shared(name)))


def test_newer_compressed_records():
    ours = samples(shared("linux-perf-data/sleep.compressed2.data"))
    assert ours and {sample["event"].split(":")[0] for sample in ours} == {"cycles"}
    assert len({sample["pid"] for sample in ours}) == 1


def test_call_chains_and_objects_are_perfs():
    path = shared("quipper/perf.data.callgraph-3.8")
    chains = re.findall(
        r"FP chain: nr:\d+\n((?:\.\.\.\.\. .*\n)*)", run_perf("script", "-Di", path)
    )
    entries = [re.findall(r": (\w+)\n", chain) for chain in chains]
    depths = [sum(0 < int(entry, 16) < 2**64 - 4095 for entry in chain) for chain in entries]
    assert Counter(len(s["stack"]) for s in samples(path)) == Counter(max(n, 1) for n in depths)
    theirs = Counter(row[-1].strip("()") for row in perf_samples(path, "ip,dso"))
    ours = Counter()
    for row in report(path, "flat")["rows"]:
        ours[row["object"]] += row["self"]
    files = {name: n for name, n in theirs.items() if name[0] == "/" and "/modules/" not in name}
    assert len(files) > 3 and {name: ours[name] for name in files} == files


def test_events_losses_and_switches():
    path = shared("quipper/perf.data.lost_samples-4.4")
    events = Counter(sample["event"] for sample in samples(path))
    assert events == {"cycles:pp": 97, "instructions:pp": 80, "branch-instructions:pp": 14}
    assert report(path, "flat")["lost"] == 2
    path = shared("quipper/perf.data.ctx_switch_namespaces-4.14")
    switches = dump(path, "--kind", "switch_in,switch_out")
    assert [event["kind"] for event in switches] == ["switch_out", "switch_in"]
    assert "namespace records (1)" in tracectl("report", "-i", path).stderr


def test_memory_samples():
    path = shared("quipper/perf.data.weight_struct")
    accesses = dump(path, "--kind", "access")
    theirs = [(int(addr, 16), int(weight)) for addr, weight in perf_samples(path, "addr,weight")]
    assert len(theirs) == 14 and [(int(a["addr"], 16), a["latency"]) for a in accesses] == theirs
    assert all(access["level"] for access in accesses)
    assert report(path, "memory")["rows"]


def test_real_pt_without_its_code(tmp_path):
    path = shared("quipper/perf.data.intel_pt-4.14")
    streams = {}
    for event in dump(path, "--kind", "pt_data"):
        streams[event["cpu"]] = streams.get(event["cpu"], b"") + bytes.fromhex(event["data"])
    assert sorted(map(len, streams.values())) == [12240, 137728]
    assert all(data in path.read_bytes() for data in streams.values())
    counts = [run(BUILD / "tests/pt/packets", input=data, text=False) for data in streams.values()]
    assert sorted(int(count.stdout) for count in counts) == [9980, 95129]
    view = report(path, "insn")
    assert view["instructions"] == 0
    assert "kernel's code is not imported" in tracectl("report", "-i", path).stderr
    assert re.fullmatch(r"[^;]*code that the trace does not hold[^;]*", view["notes"][0])

    def packets(perf_data):
        return re.findall(
            r"^\.  [0-9a-f]{8}:  .{48}(.*)$", run_perf("script", "-Di", perf_data), re.M
        )

    tracectl("export", "--format", "perf", "-i", path, "-o", tmp_path / "perf.data")
    assert sorted(packets(tmp_path / "perf.data")) == sorted(packets(path)) != []


def test_real_pt_sideband(tmp_path):
    """A whole AUX record leaves no event, so a copy has each marked as truncated."""
    path, copy = shared("quipper/perf.data.intel_pt-4.14"), tmp_path / "perf.data"
    data = bytearray(path.read_bytes())
    at, size = struct.unpack_from("<QQ", data, 40)
    end = at + size
    while at < end:
        kind, _, size, payload = struct.unpack_from("<IHHQ", data, at)
        if kind == AUX:
            data[at + 24] |= 1
        elif kind == ITRACE_START:
            data[at] = 63
        at += size + payload * (kind == AUXTRACE)
    copy.write_bytes(data)
    assert [report(file, "insn")["lost"] for file in (path, copy)] == [0, 10]
    assert [len(dump(file, "--kind", "pt_switch")) for file in (path, copy)] == [152 + 2, 152]
    assert "records of unknown types (2)" in tracectl("report", "-i", copy).stderr


@needs_root
@pytest.mark.parametrize("options", [[], ["-z"], ["-z", "-o", "-"]])
def test_dwarf_stacks_of_perfs_own_recording(options, trace, tmp_path):
    path = tmp_path / "perf.data"
    argv = ["record", "-e", "cpu-clock", "-F", 500, "--call-graph", "dwarf", "-o", path]
    argv += ["--no-bpf-event", "-N", *options, workload("perf_nest")]
    piped = run_perf(*argv, text=False)
    if piped:
        path.write_bytes(piped)
        tracectl("import", "-", "-o", trace, input=piped, text=False)
    else:
        tracectl("import", path, "-o", trace)
    ours = samples(trace)
    functions = Counter(row[1] for row in perf_samples(path, "ip,sym"))
    assert len(ours) == functions.total()
    inner = [sample["stack"] for sample in ours if sample["stack"][0] == "inner"]
    assert len(inner) == functions["inner"] > 10
    assert {(*stack[:3], stack[-1]) for stack in inner} == {("inner", "outer", "main", "_start")}


@needs_root
def test_perf_reads_our_own_recording(trace, tmp_path):
    record(trace, "--", workload("perf_nest"))
    path = tmp_path / "perf.data"
    path.write_bytes(
        tracectl("export", "--format", "perf", "-i", trace, "-o", "-", text=False).stdout
    )
    count = rows_by("function", trace, "flat")["inner"]["self"]
    text = run_perf("report", "-i", path, "--stdio", "-n", "--no-children", "-s", "comm,sym")
    assert count > 10 and re.search(rf"\b{count} +perf_nest +\[\.\] inner\b", text)
    chains = run_perf("script", "-i", path, "-F", "ip,sym").split("\n\n")
    assert sum(chain.split()[1:6:2] == ["inner", "outer", "main"] for chain in chains) == count
    assert [s["stack"][:3] for s in samples(path) if s["stack"][0] == "inner"] == [
        ["inner", "outer", "main"]
    ] * count


def small_file(path):
    perf = PerfData(sampled=True, features={3: "elsewhere"})
    perf.pt_info()
    perf.comm(7, 7, "seven")
    perf.mmap(7, 0x1000, 0x1000, 0, "/absent")
    for time in range(1, 9):
        perf.sample(7, 7, time, 0, 0x1010, b"")
    perf.add(LOST, struct.pack("<QQ", 1, 5), time=9)
    perf.pt(bytes(range(64)), cpu=0)
    return perf.write(path).read_bytes()


def test_a_cut_file_gives_what_it_has_and_says_so(tmp_path):
    path = tmp_path / "perf.data"
    whole, counts = small_file(path), []
    assert report(path, "flat")["lost"] == 5
    for size in range(8, len(whole), 24):
        path.write_bytes(whole[:size])
        done = tracectl("report", "flat", "--json", "-i", path, status=None)
        if done.returncode:
            assert done.returncode == 1 and done.stderr.count("\n") == 1 and not counts
            continue
        view = json.loads(done.stdout)
        assert not view["complete"] and "not whole" in done.stderr
        counts.append(view["samples"])
    assert counts == sorted(counts) and set(counts) == set(range(9))


def test_damage_never_crashes(tmp_path):
    path = tmp_path / "perf.data"
    whole, chance = small_file(path), random.Random(1)
    for _ in range(40):
        damaged = bytearray(whole)
        for _ in range(4):
            damaged[chance.randrange(8, len(whole))] = chance.choice([0, 1, 0x80, 0xFF])
        path.write_bytes(damaged)
        assert tracectl("dump", "-i", path, status=None).returncode in (0, 1)


@pytest.mark.parametrize(
    "contents, cause",
    [(b"", "not a perf.data"), (b"2ELIFREP" + bytes(200), "big-endian"), (None, "No such file")],
)
def test_a_refused_file_leaves_the_output_alone(contents, cause, trace, tmp_path):
    if contents is not None:
        (tmp_path / "input").write_bytes(contents)
    trace.write_text("precious")
    said = tracectl("import", tmp_path / "input", "-o", trace, status=1).stderr
    assert cause in said and said.count("\n") == 1
    assert trace.read_text() == "precious"


def test_a_directory_is_refused_with_the_cure(trace, tmp_path):
    assert "name the file `data`" in tracectl("import", tmp_path, "-o", trace, status=1).stderr
