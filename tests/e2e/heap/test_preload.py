"""tracer_start(), tracer_stop(), tracer_mark() and TRACER_AUTOSTART."""

import os
import re
import shutil

import pytest
from support.harness import BUILD, dump, need, needs_root, record, report, rows_by, run, workload

LIBRARY = BUILD / "libtracer-preload.so"
REGIONS = workload("regions")
SPIN = [workload("memory_cases"), "chase"]


def assert_has_only_the_regions(trace):
    calls = rows_by("name", trace, "syscalls")
    assert calls["getppid"]["calls"] == 100 and "getpgrp" not in calls
    marks = [mark["text"] for mark in dump(trace, "--kind", "mark")]
    assert marks == ['first \x1b[31m"part"', "second"]
    assert report(trace, "syscalls")["complete"]


def autostart(directory, *command, status=0, **settings):
    env = {**os.environ, "LD_PRELOAD": str(LIBRARY), "TRACER_AUTOSTART": "1"}
    env.update({f"TRACER_{name.upper()}": str(value) for name, value in settings.items()})
    return run(*command, env=env, cwd=directory, status=status)


@needs_root
def test_regions_inside_record(trace):
    done = record(trace, "-e", "+heap", "--heap-interval", "1", "--", REGIONS, cwd=trace.parent)
    assert done.stdout == "0\n" and os.listdir(trace.parent) == [trace.name]
    assert_has_only_the_regions(trace)
    heap = report(trace, "heap")["rows"]
    assert {row["caller"] for row in heap} == {"inside"}
    assert sum(row["live_bytes"] for row in heap) == 0, "frees outside a region must count"


@needs_root
def test_regions_behind_a_wrapper(trace):
    record(trace, "--paused", "--", "sh", "-c", f"{REGIONS}; true")
    assert_has_only_the_regions(trace)


@needs_root
def test_regions_on_their_own(tmp_path):
    done = run(REGIONS, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("0\n", "")
    assert_has_only_the_regions(tmp_path / "trace.trc")


@needs_root
def test_autostart_profiles_a_program_and_its_children_once(tmp_path):
    done = autostart(tmp_path, "bash", "-c", f"{SPIN[0]} chase; exit 3", status=3, output="%p.trc")
    (trace,) = tmp_path.iterdir()
    assert re.fullmatch(r"\d+\.trc", trace.name) and done.stderr == ""
    flat = report(trace, "flat")
    assert flat["complete"] and flat["rows"][0]["function"] == "chase"
    assert max(r["cumul"] for r in flat["rows"] if r["function"] == "main") > flat["samples"] / 2


@needs_root
def test_autostart_settings(trace):
    settings = dict(events="cpu", interval="250us", max_samples=50, backtrace=0, verbose=2)
    done = autostart(trace.parent, *SPIN, output=trace, **settings)
    assert "Recording" in done.stderr
    samples = dump(trace, "--kind", "sample")
    assert len(samples) == 50 and not dump(trace, "--kind", "syscall")
    assert not any("main" in sample["stack"][1:] for sample in samples)
    clocked = [sample["period"] for sample in samples if sample["event"] == "cpu-clock"]
    assert set(clocked) <= {250000}


@pytest.mark.parametrize("settings", [dict(interval="soon"), dict(output="/no/such/place.trc")])
def test_a_failure_to_record_is_one_line_and_no_more(tmp_path, settings):
    done = autostart(tmp_path, REGIONS, **settings)
    assert done.stdout == "-1\n" and done.stderr.startswith("libtracer-preload: not recording")
    assert autostart(tmp_path, REGIONS, verbose=0, **settings).stderr == ""


def test_with_hardly_a_descriptor_to_spare(tmp_path):
    done = run("sh", "-c", f"ulimit -n 5; exec {REGIONS}", cwd=tmp_path, timeout=25)
    assert done.stdout == "-1\n" and "Too many open files" in done.stderr


@needs_root
def test_with_no_stderr_to_be_verbose_on(tmp_path):
    done = run("sh", "-c", f"TRACER_VERBOSE=2 exec {REGIONS} 2>&- <&-", cwd=tmp_path)
    assert done.stdout == "0\n"


def test_without_tracectl(tmp_path):
    shutil.copy(LIBRARY, tmp_path)
    env = {"LD_PRELOAD": str(tmp_path / LIBRARY.name), "PATH": str(tmp_path)}
    done = run(REGIONS, env=env, cwd=tmp_path)
    assert done.stdout == "-1\n" and "tracectl: No such file" in done.stderr


def test_it_needs_only_libc():
    need("readelf")
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", LIBRARY).stdout))
    assert needed - {"ld-linux-x86-64.so.2"} == {"libc.so.6"}
