"""Small copies of the cases of `make check-load`, and the faults that those have found."""

import json
import os
import shutil

from support import load_cases as cases
import pytest
from support import spec_reader
from support.harness import (
    daemon,
    need,
    needs_root,
    record,
    recording,
    report,
    run,
    running,
    tell,
    tracectl,
    wait_until,
    unsanitized,
    workload,
)
from support.load_checks import PROGRAMS, children, events, holdings

ATTACHMENT = 4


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
    options = ["-e", "syscalls", "--syscalls", "getppid", "--buffer", "64K"]
    cases.record_crowd(trace, "flood", 200_000, *options, env=env)
    totals = report(trace, "syscalls")
    assert totals["rows"][0]["calls"] + totals["lost"] == 200_000 * len(os.sched_getaffinity(0))


@needs_root
def test_threads(trace):
    cases.threads(trace, 300, "threads")


@needs_root
def test_processes(trace):
    cases.processes(trace, 200)


@needs_root
def test_mappings(trace, tmp_path):
    cases.mappings(trace, 2000)
    cases.probed_mappings(tmp_path, 3000)


@needs_root
def test_recordings_at_once(tmp_path):
    cases.recordings_at_once(tmp_path, 4, 500)


@needs_root
@unsanitized("it keeps freed memory")
def test_attach_cycles(tmp_path):
    need("bpftool")
    cases.attach_cycles(tmp_path, 8)


@needs_root
def test_the_writer_lets_go_of_the_page_maps_of_dead_processes(trace, tmp_path):
    with daemon(tmp_path) as server, running(PROGRAMS / "crowd", "processes", 100) as crowd:
        crowd.stdout.readline()
        with recording(trace, "-p", crowd.pid, "-e", "memory", env=server.env):
            (writer,) = children(*children(server.pid))
            before = holdings(writer)[1]
            tell(crowd)
            wait_until(lambda: len(dump_so_far(trace, "exit")) == 100, "the exits")
            assert holdings(writer)[1] < before + 10


def dump_so_far(trace, kind):
    return tracectl("dump", "-i", trace, "--kind", kind, status=None).stdout.splitlines()


@needs_root
def test_a_rings_attachments_age_out_and_come_back(trace, tmp_path):
    subject = workload("insn_static")
    gone, back = (shutil.copy(subject, tmp_path / name) for name in ("gone", "back"))
    script = f"{gone} state; {back} state; {subject} noise; {back} state"
    record(trace, "-e", "insn", "--ring", "1M", "--", "sh", "-c", script)
    chunks = spec_reader.chunks(trace.read_bytes())
    kept = [(key, data.sized()) for type_, _, key, data in chunks if type_ == ATTACHMENT]
    used = {int(event["attachment"], 0) for event in events(trace, "--kind", "insn_globals")}
    assert used and used <= {key for key, _ in kept}
    paths = [path.rstrip(b"\0") for _, path in kept]
    assert (paths.count(bytes(gone)), paths.count(bytes(back))) == (0, 1)
