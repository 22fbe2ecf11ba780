"""Capture on a CPU that has Intel PT, checked against single-stepping the same program."""

from pathlib import Path

import pytest
from support.harness import dump, needs_root, record, report, rows_by, run, workload
from support.perf_data import Encoded, Stepped

pytestmark = [
    needs_root,
    pytest.mark.skipif(
        not Path("/sys/bus/event_source/devices/intel_pt").exists(),
        reason="this machine has no Intel PT",
    ),
]
SORT = (workload("scripted"), "sort=200")


@pytest.fixture(scope="module")
def comparisons(tmp_path_factory):
    """How often the program really enters compare()."""
    directory = tmp_path_factory.mktemp("steps")
    symbols = [line.split() for line in run("nm", SORT[0]).stdout.splitlines()]
    address = next(int(fields[0], 16) for fields in symbols if fields[-1] == "compare")
    truth = Encoded(Stepped(directory, *SORT), directory, cpus=0).truth()
    return sum(ip == address for _, _, ip, _ in truth)


@pytest.mark.parametrize("mode", [(), ("--ring", "64M"), ("--pt-level", "both")], ids=str)
def test_calls_are_counted_exactly(trace, comparisons, mode):
    record(trace, "-e", "pt", *mode, "--", *SORT)
    assert rows_by("function", trace, "insn")["compare"]["calls"] == comparisons > 1000


def test_filter_leaves_one_function(trace, comparisons):
    record(trace, "-e", "pt", "--pt-filter", "compare", "--", *SORT)
    rows = rows_by("function", trace, "insn")
    assert list(rows) == ["compare"] and rows["compare"]["instructions"] % comparisons == 0


def test_threads_are_told_apart(trace):
    record(trace, "-e", "pt", "--", workload("scripted"), "sort=9", "thread", "sort=9")
    instructions = dump(trace, "--kind", "insn")
    assert len({insn["tid"] for insn in instructions if insn["function"] == "compare"}) == 2


def test_small_buffer_loses_and_resumes(trace):
    record(trace, "-e", "pt", "--buffer", "8K", "--", workload("scripted"), "sort=2000000")
    assert report(trace, "info")["lost"] > 1
    assert rows_by("function", trace, "insn")["compare"]["calls"] > 10000


def test_samples_show_their_last_branches(trace):
    record(trace, "--aux-sample", "--", workload("scripted"), "sort=1000000")
    samples = dump(trace, "--kind", "sample")
    assert sum(bool(sample.get("branches")) for sample in samples) > len(samples) / 2
