"""Small copies of the cases of `make check-load`, and the faults that those have found."""

import json
import os

import load_cases as cases
import pytest
from harness import need, needs_root, run
from load_checks import PROGRAMS


@pytest.mark.parametrize("rings, threads, size", [(1, 1, 32), (16, 4, 112), (256, 8, 4096)])
def test_every_record_of_every_ring_comes_out_once_and_in_order(rings, threads, size):
    # More than the queue holds, so that it turns.
    done = run(PROGRAMS / "drain_rig", rings, threads, size, 100_000_000 // size)
    assert json.loads(done.stdout)["threads"] == threads


@needs_root
def test_several_drain_threads(trace):
    env = {**os.environ, "TRACER_DRAIN_THREADS": "4"}
    options = [*cases.MARKS_WITH_STACKS, "-e", "syscalls"]
    cases.record_crowd(trace, "cpus", 3000, *options, env=env)
    cases.busy_cpus(trace, 3000, os.sched_getaffinity(0))


@needs_root
def test_threads(trace):
    cases.threads(trace, 300, "threads")


@needs_root
def test_processes(trace):
    cases.processes(trace, 200)


@needs_root
def test_mappings(trace):
    cases.mappings(trace, 2000)


@needs_root
def test_recordings_at_once(tmp_path):
    cases.recordings_at_once(tmp_path, 4, 500)


@needs_root
def test_attach_cycles(tmp_path):
    need("bpftool")
    cases.attach_cycles(tmp_path, 8)
