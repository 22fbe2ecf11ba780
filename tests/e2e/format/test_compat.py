"""What the first release wrote, read or was linked with still works. See tests/compat/."""

import json
import os
import re
import socket

import pytest
from support.harness import (
    BUILD,
    ROOT,
    TRACERD,
    daemon,
    dump,
    needs_root,
    record,
    report,
    rows_by,
    run,
)
from support.harness import tell, tracectl
from support.kept import COMPAT, TRACES, all_keys, keys_of
from support.known_calls import known_calls

NAMES = "cpu syscalls sched mmap faults heap memory watch calls tracepoint counter insn pt ring"
ARENA, PAGES = 0x20000000, 64
STEPS = ["bb"] + 10 * ["e8", "89", "c3", "ff", "75"] + ["b8", "31", "0f"]  # Their first bytes.


def kept(name):
    return TRACES / f"{name}.trc"


def events(name, kind):
    return dump(kept(name), "--kind", kind)


def through(function, rows):
    return [row for row in rows if function in row["stack"]]


@pytest.mark.parametrize("name", NAMES.split())
def test_each_trace_is_whole(name):
    info = report(kept(name), "info")
    assert info["complete"] and not info["lost"]


def test_cpu():
    samples = events("cpu", "sample")
    burning = [each for each in samples if each["stack"][:2] == ["burn", "main"]]
    assert len(burning) > len(samples) / 2 > 25
    assert rows_by("function", kept("cpu"), "flat")["burn"]["self"] == len(burning)
    hottest = max(report(kept("cpu"), "histogram", "burn")["rows"], key=lambda row: row["samples"])
    assert hottest["file"].endswith("subject.c") and hottest["line"] in (21, 22)


@pytest.mark.parametrize("name", ["syscalls", "ring"])
def test_syscalls(name):
    rows = rows_by("name", kept(name), "syscalls")
    assert (rows["getppid"]["calls"], rows["getppid"]["errors"]) == (100, 0)
    failed = [(e["path"], e["ret"]) for e in events(name, "syscall") if e["name"] == "chdir"]
    assert failed == 7 * [("/no/such/folder", -2)]


def test_the_ring_has_aged_and_still_knows_its_thread():
    assert 0 < rows_by("name", kept("ring"), "syscalls")["close"]["calls"] < 60000
    named = rows_by("name", kept("ring"), "syscalls", "--comm", "subject")
    assert named["getppid"]["calls"] == 100


def test_arm64():
    trace = kept("arm64")
    info = report(trace, "info")
    assert info["complete"] and not info["lost"]
    text = tracectl("dump", "-i", trace, "--kind", "syscall").stdout
    for call in (
        'openat(AT_FDCWD, "/", O_RDONLY|O_NOFOLLOW|O_DIRECTORY) = ',
        "], O_DIRECT) = 0",
        "{st_mode=S_IFREG|0640, st_size=12345, ...}",
        "{events=EPOLLIN, data=0x1122334455667788}) = 0",
    ):
        assert call in text
    assert rows_by("name", trace, "syscalls")["clock_nanosleep"]["calls"] == 5
    assert sum(row["count"] for row in through("nap", report(trace, "waits")["rows"])) == 5
    leaves = [each["stack"][:3] for each in events("arm64", "sample") if each["stack"][0] == "leaf"]
    assert len(leaves) > 10 and leaves == len(leaves) * [["leaf", "burn", "main"]]


def test_sched():
    (thread,) = report(kept("sched"), "sched")["rows"]
    assert thread["comm"] == "subject" and thread["switches"] >= 20
    naps = through("nap", report(kept("sched"), "waits")["rows"])
    assert sum(row["count"] for row in naps) == 20
    assert sum(row["total_ns"] for row in naps) > 20 * 19e6


def test_mmap():
    calls = [(e["op"], e["size"]) for e in events("mmap", "mmap") if int(e["addr"], 16) == ARENA]
    assert calls == [("mmap", PAGES * 4096), ("mprotect", 4096), ("munmap", PAGES * 4096)]


def test_faults():
    pages = [(int(event["addr"], 16) - ARENA) / 4096 for event in events("faults", "fault")]
    assert [page for page in pages if 0 <= page < PAGES] == list(range(PAGES))


def test_heap():
    rows = through("leak", report(kept("heap"), "heap")["rows"])
    totals = [sum(row[key] for row in rows) for key in ("allocs", "bytes", "live_bytes")]
    assert totals == [30 + 50, 30 * 1000 + 50 * 200, 30 * 1000]


def test_memory():
    stirring = through("stir", events("memory", "access"))
    table = rows_by("data", kept("memory"), "memory")["table"]
    assert len(stirring) >= table["reads"] == table["writes"] > 10


def test_watch():
    writes = [(e["name"], int(e["value"], 16), e["stack"][:2]) for e in events("watch", "watch")]
    assert writes == [("watched", n, ["twice", "count"]) for n in range(1, 26)]


def test_calls():
    assert rows_by("function", kept("calls"), "calls")["twice"]["calls"] == 25
    assert [event["ret"] for event in events("calls", "call_end")] == list(range(2, 52, 2))


def test_tracepoint():
    found = [(e["event"], e["fields"]["ret"]) for e in events("tracepoint", "tracepoint")]
    assert found == 7 * [("syscalls:sys_exit_chdir", -2)]


def test_counter():
    samples = [each for each in events("counter", "sample") if each["stack"][0] == "touch"]
    assert [each["event"] for each in samples] == PAGES * ["minor-faults"]


@pytest.mark.parametrize("name", ["insn", "pt"])
def test_instructions(name):
    assert [insn["bytes"][:2] for insn in events(name, "insn")] == STEPS
    row = rows_by("function", kept(name), "insn")["store"]
    assert (row["instructions"], row["calls"]) == (20, 10)


def test_json_keys_are_only_added():
    present = all_keys()
    lines = (COMPAT / "keys.txt").read_text().splitlines()
    assert len(lines) > 30
    for what, _, keys in (line.partition(" = ") for line in lines):
        assert not set(keys.split()) - present[what], what


def test_the_configuration_means_the_same():
    text = run(TRACERD, "--check-config", "--config", COMPAT / "tracer.conf").stdout
    found = {name: json.loads(rest) for name, rest in re.findall(r"^(\w+): (.*)", text, re.M)}
    wanted = {
        "web": {"unit": "nginx.service", "events": ["cpu", "sched"], "ring": 64 << 20},
        "system": {"all": True, "cpus": [0], "rotate_time": 3600 * 10**9, "budget": 1 << 30},
        "batch": {"cgroup": "/sys/fs/cgroup/batch.slice", "period": 100, "rotate_size": 16 << 20},
    }
    assert {name: {key: found[name][key] for key in wanted[name]} for name in found} == wanted


def converse(server, request, files):
    """Sends a request, and gives the reply of the type that it waits for."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(str(server.socket))
        fds = [files[name] for name in request["send"].get("fds", [])]
        socket.send_fds(connection, [json.dumps(request["send"]).encode()], fds)
        while (reply := json.loads(connection.recv(65536)))["type"] != request["reply"]:
            assert reply["type"] != "error", reply
    assert reply["version"] == 1 and not set(request["keys"].split()) - keys_of(reply), reply


@needs_root
def test_the_socket_messages_are_answered(trace, tmp_path):
    requests = json.loads((COMPAT / "messages.json").read_text())
    with daemon(tmp_path) as server, known_calls() as target:
        with open(trace, "wb") as output, open(os.pidfd_open(target.pid)) as process:
            for request in requests:
                if request["send"]["type"] == "snapshot":
                    tell(target, "loop 123")
                converse(server, request, {"output": output.fileno(), "process": process.fileno()})
    assert rows_by("name", trace, "syscalls")["getppid"]["calls"] == 123


@pytest.mark.parametrize("library", ["libtracer.so.0", "libtracer-preload.so"])
def test_symbols_keep_their_names_and_versions(library):
    assert f"[{library}]" in run("readelf", "-d", BUILD / library).stdout
    present = run("nm", "-D", "--defined-only", "-j", BUILD / library).stdout.split()
    wanted = (COMPAT / f"{library}.symbols").read_text().split()
    assert len(wanted) > 20 and not set(wanted) - set(present)


def built(directory, source, headers, library):
    program = directory / source
    strict = "-std=gnu11", "-Wall", "-Wextra", "-Werror", f"-I{headers}"
    linked = f"-L{BUILD}", f"-l{library}", f"-Wl,-rpath,{BUILD}"
    run("cc", *strict, COMPAT / f"{source}.c", *linked, "-o", program)
    return program


@pytest.mark.parametrize("headers", [COMPAT / "include", ROOT / "lib/include"], ids=["old", "new"])
def test_a_program_of_the_first_release_reads(tmp_path, headers):
    reader = built(tmp_path, "reader", headers, "tracer")
    lines = run(reader, kept("syscalls")).stdout.splitlines()
    assert lines.count("syscall nr=110") == 100
    assert lines.count("syscall nr=80 /no/such/folder") == 7
    assert (
        len(re.findall(r"^alloc leak@\S*subject.c", run(reader, kept("heap")).stdout, re.M)) == 80
    )
    steps = run(reader, kept("insn"), "instructions").stdout.splitlines()
    assert [step.split()[1] for step in steps] == STEPS
    assert steps[2:-3:5] == [f"store 89 W4={n}" for n in range(10, 0, -1)]


@needs_root
def test_a_program_of_the_first_release_records_itself(trace, tmp_path):
    marker = built(tmp_path, "marker", COMPAT / "include", "tracer-preload")
    record(trace, "-e", "syscalls", "--paused", "--", marker)
    assert rows_by("name", trace, "syscalls")["getppid"]["calls"] == 1
    assert [mark["text"] for mark in dump(trace, "--kind", "mark")] == ["by the library", "by hand"]
