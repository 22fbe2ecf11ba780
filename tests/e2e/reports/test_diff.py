"""diff tells change from chance, whatever the lengths of the two recordings."""

import collections
import json
import os
import random
import subprocess
from xml.etree import ElementTree

import pytest
from support.harness import TRACECTL, needs_root, record, tracectl, workload
from support.scripted import MS, Script


def sampled(path, weights, count, seed):
    """So many samples, drawn at random from functions with these weights."""
    script = Script()
    drawn = random.Random(seed).choices(list(weights), list(weights.values()), k=count)
    for name, times in collections.Counter(drawn).items():
        script.samples(["main", name], times, step=0)
    return script.write(path, end=count * MS)


def changes(old, new, *args):
    rows = json.loads(tracectl("diff", old, new, "--json", *args).stdout)["rows"]
    return {
        (row["section"], row["name"]): row["change_percent"] for row in rows if row["significant"]
    }


MIX = {f"f{i}": 100 / (i + 1) for i in range(60)}


def test_chance_is_no_change(tmp_path):
    old = sampled(tmp_path / "old", MIX, 1000, seed=0)
    for seed in range(1, 9):
        new = sampled(tmp_path / "new", MIX, 500 * seed, seed)
        assert changes(old, new) == {}
    assert "No real change" in tracectl("diff", old, new, "--fail-above", 0).stdout


def test_a_real_change_is_found_drawn_and_fails_the_build(tmp_path):
    old = sampled(tmp_path / "old", {"big": 60, "middle": 30, "small": 10}, 4000, seed=1)
    new = sampled(tmp_path / "new", {"big": 40, "middle": 30, "small": 30}, 2000, seed=2)
    assert changes(old, new) == pytest.approx({("cpu", "small"): 20, ("cpu", "big"): -20}, abs=3)
    assert "small grew" in tracectl("diff", old, new, "--fail-above", "10%", status=1).stderr
    tracectl("diff", old, new, "--fail-above", 25, "--flamegraph", tmp_path / "d.svg")
    groups = ElementTree.parse(tmp_path / "d.svg").iterfind("{*}g")
    fills = {group[0].text.split("\n")[0]: group[1].get("fill") for group in groups}
    assert fills["small"].startswith("hsl(5,90%") and fills["big"].startswith("hsl(215,90%")
    assert ",0%," in fills["middle"]


def test_per_run_sees_everything_get_slower(tmp_path):
    old = Script().samples(["main"], 400).write(tmp_path / "old")
    new = Script().samples(["main"], 600).write(tmp_path / "new")
    assert changes(old, new) == {}
    assert changes(old, new, "--per", "run") == {("cpu", "main"): 50}


def test_syscalls_and_heap_go_by_the_second(tmp_path):
    def trace(name, seconds, reads, size):
        script = Script()
        for i in range(200 * seconds):
            script.add("syscall", i, nr=1).add(
                "alloc", i, stack=["grow"], addr=16 + i * 4096, size=size, interval=1
            )
        for i in range(reads * seconds):
            script.add("syscall", i, nr=0)
        return script.write(tmp_path / name, end=seconds * 1000 * MS)

    old = trace("old", 1, reads=200, size=100)
    assert changes(old, trace("longer", 3, reads=200, size=100)) == {}
    worse = trace("worse", 2, reads=600, size=300)
    assert changes(old, worse) == {("syscalls", "read"): 100, ("heap", "grow"): 200}
    assert list(changes(old, worse, "--only", "heap")) == [("heap", "grow")]


def test_growth_from_nothing_fails_the_build_even_into_a_closed_pipe(tmp_path):
    def trace(name, events, allocs):
        script = Script(events=events).samples(["main"], 100)
        for i in range(allocs):
            script.add("alloc", i, stack=[f"f{i % 4}" * 500], addr=16 + i * 64, size=9, interval=1)
        return script.write(tmp_path / name)

    old, new = trace("old", "cpu,heap", 0), trace("new", "cpu,heap", 200)
    assert list(changes(old, new).values()) == [25] * 4
    assert changes(trace("unwatched", "cpu", 0), new) == {}
    assert "not compared" in tracectl("diff", tmp_path / "unwatched", new, "--json").stdout

    read_end, write_end = os.pipe()
    os.close(read_end)
    argv = [TRACECTL, "diff", old, new, "--json", "--fail-above", "5"]
    assert subprocess.run(argv, stdout=write_end, restore_signals=False).returncode == 1
    os.close(write_end)


def test_nothing_to_compare_is_no_pass(tmp_path):
    old = Script().samples(["main"], 4).write(tmp_path / "old")
    new = Script().add("syscall", 1, nr=0).write(tmp_path / "new")
    assert "nothing to compare" in tracectl("diff", old, new, "--fail-above", 5, status=1).stderr


@needs_root
def test_a_new_wait_in_a_real_program(tmp_path):
    record(tmp_path / "old", "--", workload("report_phases"), 30, 1, 100)
    record(tmp_path / "new", "--", workload("report_phases"), 30, 100, 100)
    found = changes(tmp_path / "old", tmp_path / "new", "--per", "run")
    assert any(
        section == "waits" and name.startswith("nap") and grew > 0
        for (section, name), grew in found.items()
    )
    assert ("syscalls", "getppid") not in found
