"""Static probes in Debian's Python, Postgres and JVM, against known counts and readelf."""

import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest
from support.harness import (
    ROOT,
    dump,
    need,
    needs_root,
    record,
    recording,
    run,
    running,
    tell,
    tracectl,
    wait_until,
)
from support.servers import postgres

pytestmark = needs_root

PYTHON = Path("/usr/bin/python3")
COLLECTS = """import gc
gc.disable()
print(flush=True)
input()
for generation in [0] * 5 + [2] * 3:
    gc.collect(generation)
print("done", flush=True)
input()
"""


@pytest.fixture
def notes():
    need("readelf", PYTHON)
    text = run("readelf", "-n", PYTHON.resolve()).stdout
    if "Provider: python" not in text:
        pytest.skip("this Python has no static probes")
    return text


def hits(trace, name):
    events = dump(trace, "--kind", "tracepoint")
    return [event["fields"] for event in events if event["event"] == f"usdt:{name}"]


def semaphore(pid, notes):
    address = int(re.search(r"gc__start\n.*Semaphore: (\w+)", notes)[1], 16)
    base = int(Path(f"/proc/{pid}/maps").read_text().split("-")[0], 16)
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return os.pread(memory.fileno(), 1, address + (base if base > address else 0))[0]


def test_only_the_target_pays_and_only_meanwhile(trace, notes):
    argv = PYTHON, "-S", "-c", COLLECTS
    with running(*argv) as target, running(*argv) as other:
        target.stdout.readline(), other.stdout.readline()
        with recording(trace, "-e", "usdt:python:gc__*", "-p", target.pid):
            assert (semaphore(target.pid, notes), semaphore(other.pid, notes)) == (1, 0)
            assert tell(target) == tell(other) == "done"
        wait_until(lambda: not semaphore(target.pid, notes), "the semaphore to drop")
        listed = json.loads(tracectl("events", "-p", target.pid, "python:*", "--json").stdout)
        assert "usdt:python:gc__start" in tracectl("events", "-p", target.pid, "c__sta").stdout
    assert [hit["arg0"] for hit in hits(trace, "python:gc__start")] == [0] * 5 + [2] * 3
    assert len(hits(trace, "python:gc__done")) == 8
    declared = {f"usdt:python:{name}" for name in re.findall(r"Name: (\w+)", notes)}
    assert sorted(row["name"] for row in listed["rows"]) == sorted(declared)


def test_call_takes_them_from_a_commands_start(trace, notes):
    script = "import sys\nfor _ in range(7): sys.audit('counted')"
    record(trace, "--call", "usdt:python:audit/str0", "--", PYTHON, "-S", "-c", script)
    assert Counter(hit["arg0"] for hit in hits(trace, "python:audit"))["counted"] == 7
    assert "Next: tracectl report stat" in tracectl("report", "-i", trace).stdout


def test_postgres_gives_a_querys_text_only_when_asked(trace):
    query, probe = "select 'a secret'", "usdt:postgresql:query__start"
    with postgres("autovacuum=off") as server:
        if probe not in tracectl("events", "-p", server.pid).stdout:
            pytest.skip("this Postgres has no static probes")
        for suffix in "", "/str0":
            with recording(trace, "-e", probe + suffix, "-p", server.pid):
                run(*server.client, input=f"{query};\n" * 20)
            texts = [hit["arg0"] for hit in hits(trace, "postgresql:query__start")]
            assert len(texts) == 20
            assert texts == [f"{query};"] * 20 if suffix else "secret" not in str(dump(trace))


def test_the_jvm_gives_strings_with_a_length(trace):
    need("java")
    with running("java", "-Xshare:auto", ROOT / "tests/workloads/Threads.java") as target:
        target.stdout.readline()
        if "thread__start" not in tracectl("events", "-p", target.pid).stdout:
            pytest.skip("this JVM has no static probes")
        with recording(trace, "-e", "usdt:hotspot:thread__start/str0:1", "-p", target.pid):
            assert tell(target, "") == "done"
    names = [hit["arg0"] for hit in hits(trace, "hotspot:thread__start")]
    assert [name for name in names if "counted" in name] == [f"counted-{i}" for i in range(100)]


def test_bad_names(trace):
    for name in "usdt:python", "usdt:a:b/str12", "usdt:a:b/int0", "usdt:a:b/str0:":
        assert "expected usdt:" in record(trace, "-e", name, "--", "true", status=2).stderr
    assert "no target had" in record(trace, "-e", "usdt:no:such", "--", "true").stderr
