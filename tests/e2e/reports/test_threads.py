"""The summary and the page run their passes at once, which must change nothing."""

import os

import pytest
from support.harness import needs_root, record, report, tracectl, workload
from support.repeated import repeat
from support.scripted import MS, Script

pytestmark = needs_root


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    trace = tmp_path_factory.mktemp("mixed") / "mixed.trc"
    sources = ["-e", "+heap,memory", "--heap-interval", 1, "--call", "traced_*"]
    record(trace, *sources, "--", workload("growth_mix"), "serve", 500)
    return trace


def with_threads(count, *args):
    done = tracectl("report", *args, env=os.environ | {"TRACER_REPORT_THREADS": str(count)})
    return done.stdout, done.stderr


@pytest.mark.parametrize("args", [["--json"], ["--html", "-"], ["--json", "--from", "5ms"]])
def test_any_number_of_threads_gives_the_same(mixed, args):
    assert len({with_threads(count, "-i", mixed, *args) for count in (1, 2, 64)}) == 1


def test_they_agree_on_a_damaged_trace(mixed, tmp_path):
    repeat(mixed, trace := tmp_path / "damaged.trc", 100_000)
    data = bytearray(trace.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 100] = bytes(100)
    trace.write_bytes(data)
    ((_, warnings),) = {with_threads(count, "-i", trace, "--json") for count in (1, 5)}
    assert "damaged" in warnings


@pytest.mark.parametrize("section, view", [("waits", ["waits", "--idle-last"]), ("heap", ["heap"])])
def test_a_section_has_the_stacks_of_its_view(mixed, section, view):
    rows = report(mixed, "summary", "--limit", 0)["rows"]
    ours = [row for row in rows if row.pop("section") == section]
    assert ours == report(mixed, *view)["rows"] and any(row["stack"] for row in ours)


def test_a_section_whose_events_come_late(tmp_path):
    script = Script().thread("app").samples(["main"], 30_000, step=1000)
    script.add("alloc", 900 * MS, stack=["main", "keep"], addr=0x1000, size=300, interval=1)
    rows = report(script.write(tmp_path / "late.trc"), "summary")["rows"]
    (heap,) = [row for row in rows if row["section"] == "heap"]
    assert (heap["stack"], heap["live_bytes"]) == (["keep", "main"], 300)
