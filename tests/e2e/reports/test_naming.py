"""Functions, programs and processes are called what their users would call them."""

import os
import re
import shutil
import sys
import time
from pathlib import Path

import pytest
from support import servers
from support.harness import (
    dump,
    need,
    needs_root,
    record,
    recording,
    redis,
    report,
    rows_by,
    run,
    running,
    tell,
    tracectl,
    wait_until,
)
from support.scripted import MS, Script


def text(trace, *args):
    return tracectl("report", *args, "-i", trace).stdout


def heap_of(trace, *stacks):
    script = Script(events="heap").thread("app").add("heap_start", 0, method=1, interval=1)
    for i, stack in enumerate(stacks, 1):
        script.add("alloc", i * MS, stack=stack, addr=i << 12, size=1000 - i, interval=1)
    return script.write(trace)


def test_rows_get_the_frames_that_tell_them_apart(trace):
    shared = ["a", "b", "c", "PyList_Append", "xmalloc"]
    heap_of(trace, ["main", "orders", *shared], ["main", "users", *shared], ["main", "other"])
    for view in [], ["heap"], ["heap", "--oneline"]:
        callers = re.findall(r"  (\w+ <.*)", text(trace, *view))
        assert callers == [
            "PyList_Append < c < b < ... < orders",
            "PyList_Append < c < b < ... < users",
            "other < main",
        ]


def test_a_name_that_runs_to_pages_is_cut_in_text_and_whole_in_json(trace):
    long = "shop::Cart<" + "std::pair<int, long>, " * 500 + "int>::operator<<(char const*)"
    script = Script(events="cpu,heap").thread("app").samples(["main", long], 10)
    script.add("alloc", MS, stack=["main", long], addr=4096, size=8, interval=1).write(trace)
    views = [["report", view] for view in ("flat", "tree", "graph", "heap")]
    for command in ["report"], ["report", "heap", "-v"], ["dump"], *views:
        shown = tracectl(*command, "-i", trace).stdout
        assert "shop::Cart<>::operator<<()" in shown and "pair" not in shown, command
    assert long in rows_by("function", trace, "flat")


STRIPPED = """
#include <stdlib.h>
#include <unistd.h>
void *volatile kept;
void first(void) { kept = malloc(2000); usleep(60000); }
void second(void) { kept = malloc(1000); usleep(30000); }
int main(void) { first(); second(); }
"""


@needs_root
def test_a_nameless_function_goes_by_its_object_and_address(trace, tmp_path):
    need("cc", "nm", "strip")
    program = tmp_path / "bare"
    run("cc", "-x", "c", "-", "-o", program, input=STRIPPED)
    symbols = (line.split() for line in run("nm", "--defined-only", program).stdout.splitlines())
    titles = {name: f"[bare+{int(address, 16):#x}]" for address, _, name in symbols}
    run("strip", program)
    record(trace, "-e", "+heap", "--heap-interval", 1, "--", program)
    summary, waits = text(trace), text(trace, "waits")
    for name in "first", "second":
        assert summary.count(f"{titles[name]} < {titles['main']}") >= 2  # A wait and a block.
        assert f"{titles[name]}\n        {titles['main']}\n" in waits
    assert "[unknown] <" not in summary and "< [unknown]" not in summary


def objects_of(trace, *options):
    rows = report(trace, "flat", "--by", "object", *options)["rows"]
    return {row["object"]: row["object_name"] for row in rows}


SPIN = "i=0; while [ $i -lt 15000 ]; do i=$((i+1)); done"


@needs_root
def test_a_program_goes_by_the_link_that_it_was_run_through(trace, tmp_path):
    file = shutil.copy(os.path.realpath("/bin/sh"), tmp_path / "multi")
    for name in "one", "two":
        (tmp_path / name).symlink_to(file)
    (script := tmp_path / "script").write_text(f"#!{file}\n{SPIN}\n")
    script.chmod(0o755)

    record(trace, "-e", "cpu", "--", tmp_path / "one", "-c", SPIN)
    assert objects_of(trace)[str(file)] == "one"
    assert not re.search(r"\bmulti\b", text(trace, "flat"))  # The kernel has a flush_tlb_multi.
    record(trace, "-e", "cpu", "--", script)
    assert objects_of(trace)[str(file)] == "multi"
    record(trace, "-e", "cpu", "--", tmp_path / "one", "-c", f"{tmp_path}/two -c '{SPIN}'; :")
    assert objects_of(trace)[str(file)] == "multi"


@needs_root
def test_a_running_redis_is_called_redis_server_in_every_segment(trace, tmp_path):
    with redis(tmp_path) as server:
        with recording(trace, "-p", server.pid, "--ring", "64k"):
            began = time.monotonic_ns()
            run("redis-benchmark", "-s", server.socket, "-t", "get", "-n", 20000, "-q")
            # The ring holds some 10 ms of that, which may have no sample. This makes few events.
            run("redis-cli", "-s", server.socket, "eval", "for i = 1, 2e7 do end", 0)
        file = os.readlink(f"/proc/{server.pid}/exe")
    assert report(trace, "info")["start_ns"] > began  # The first segment is gone.
    assert objects_of(trace)[file] == "redis-server"
    assert "redis-check" not in text(trace) + text(trace, "tree") + text(trace, "waits")


def title_of(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().strip("\0 ")


def await_title(trace, title):
    """The file cannot be read until its first chunk is written."""
    argv = "dump", "--kind", "title", "-i", trace
    wait_until(lambda: title in tracectl(*argv, status=None).stdout, "the title's event")


@needs_root
def test_postgres_processes_go_by_their_titles(trace):
    with servers.postgres() as server, recording(trace, "-p", server.pid):
        old = {pid: title_of(pid) for pid in servers.children(server.pid)}
        with running(*server.client) as client:
            backend = int(tell(client, "SELECT pg_backend_pid();"))
            idle = wait_until(lambda: (t := title_of(backend)).endswith("idle") and t, "a title")
            await_title(trace, idle)
    rows = rows_by("tid", trace, "sched")
    checkpointer = next(pid for pid in old if old[pid] == "postgres: checkpointer")
    assert (rows[checkpointer]["comm"], rows[checkpointer]["title"]) == (
        "postgres",
        old[checkpointer],
    )
    assert (rows[backend]["title"], rows[server.pid]["title"]) == (idle, None)
    for view in "sched", "waits":
        assert idle in text(trace, view, "--limit", 0)
    assert list(rows_by("tid", trace, "sched", "--comm", "*checkpointer")) == [checkpointer]


# Overwrites its arguments, as setproctitle() does, with each line that it reads.
RETITLER = """
import ctypes, sys
start, end = map(int, open("/proc/self/stat").read().rsplit(")")[1].split()[45:47])
for line in sys.stdin:
    ctypes.memset(start, 0, end - start)
    ctypes.memmove(start, line.encode(), len(line) - 1)
    print("set", flush=True)
"""


@needs_root
def test_only_titles_are_recorded_and_only_if_wanted(trace, tmp_path):
    with running(sys.executable, "-c", RETITLER) as target:
        tell(target, "app")
        who = "-p", target.pid, "-e", "sched"
        with recording(tmp_path / "none", *who, "--no-titles"), recording(trace, *who):
            tell(target, "app: " + "x" * 90 + "secret")
            await_title(trace, "app: x")
    assert [event["title"] for event in dump(trace, "--kind", "title")] == ["app: " + "x" * 90]
    assert not dump(tmp_path / "none", "--kind", "title")


@pytest.mark.parametrize(
    "argv, title",
    [
        ("nginx: worker process\0\0\0", "nginx: worker process"),
        ("app: idle   \0", "app: idle"),
        ("app\0-c\0a b\0", None),
        ("/opt/My App/app\0", None),
        ("app\0", None),
    ],
)
def test_what_counts_as_a_title(trace, argv, title):
    script = Script(events="sched").thread("app").thread("own name", tid=11)
    script.add("command", 0, argv=argv).add("title", MS, tid=0, pid=99, title="a ghost")
    rows = report(script.segment(500 * MS).write(trace), "sched", "--from", "600ms")["rows"]
    assert {row["tid"]: row["title"] for row in rows} == {10: title, 11: None}


def test_a_child_does_not_go_by_its_parents_title(trace):
    script = Script(events="sched").thread("nginx").add("command", 0, argv="nginx: master\0")
    for pid in 11, 12:
        script.add("fork", MS, tid=pid, pid=pid, parent_pid=10, parent_tid=10, comm="nginx")
    script.add("title", 20 * MS, tid=0, pid=12, title="nginx: worker")
    titles = {row["tid"]: row["title"] for row in report(script.write(trace), "sched")["rows"]}
    assert titles == {10: "nginx: master", 11: None, 12: "nginx: worker"}


@pytest.mark.parametrize("comm", ["MainThread", "node-MainThread"])
def test_nodes_main_thread_goes_by_its_program(trace, comm):
    script = Script(events="cpu,sched").thread(comm).add("command", 0, argv="/bin/node\0a.js\0")
    script.samples(["main"], 999).write(trace)
    assert "of node's CPU time" in text(trace) and "MainThread" not in text(trace)
    assert rows_by("tid", trace, "sched", "--comm", "node")[10]["comm"] == comm


@pytest.mark.parametrize("samples, missing", [(999, None), (950, None), (600, 400 * MS)])
def test_the_summary_counts_the_running_time_that_no_sample_stands_for(trace, samples, missing):
    Script(events="cpu,sched").thread("app").samples(["main"], samples).write(trace)
    assert report(trace, "summary").get("unsampled_ns") == missing
    assert ("Samples miss 400 ms" in text(trace)) == bool(missing)


def subject(trace, *options):
    return re.search(r"^(.*): .* in \d+ process", text(trace, *options), re.M)[1]


@needs_root
def test_the_summary_is_of_the_command_as_it_was_typed(trace):
    record(trace, "--", "sh", "-c", "exec sleep 0")
    assert subject(trace).startswith("sh -c exec sleep 0 (pid ")
    assert subject(trace, "--comm", "sleep").startswith("sleep 0 (pid ")


@pytest.mark.parametrize(
    "options, expected",
    [
        ('{"pid": [30], "target": "pid 30"}', "parent (pid 30)"),
        ('{"all": true, "target": "the whole system"}', "the whole system"),
        ('{"pid": [10, 30], "target": "pids 10,30"}', "pids 10,30"),
        ("", "busy (pid 20)"),
    ],
)
def test_the_summary_is_of_what_was_asked_for(trace, options, expected):
    script = Script(options=options).thread("first").thread("busy", tid=20, pid=20)
    script.thread("parent", tid=30, pid=30).samples(["main"], 10, tid=20, pid=20).write(trace)
    assert subject(trace) == expected
    assert subject(trace, "--pid", 10) == "first (pid 10)"
