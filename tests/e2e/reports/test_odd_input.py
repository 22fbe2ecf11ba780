"""A case of each kind of fault that fuzzing has found; tests/fuzz/ has the targets."""

import os

import pytest

from support.harness import dump, record, tracectl
from support.perf_data import PerfData


@pytest.mark.parametrize("time", [2**63, 2**64 - 2])
def test_a_time_that_no_trace_can_hold(tmp_path, trace, time):
    perf = PerfData()
    perf.comm(1, 1, "odd", time=time)
    perf.comm(2, 2, "sound", time=5)
    tracectl("import", perf.write(tmp_path / "perf.data"), "-o", trace)
    assert not tracectl("dump", "-i", trace).stderr
    assert {event.get("comm") for event in dump(trace)} >= {"odd", "sound"}


@pytest.mark.parametrize("option", [b"--events=a\xff", b"--trigger=a\xff>1ms", b"--call=a\xff"])
def test_an_option_that_is_not_utf8(trace, option):
    done = record(trace, os.fsdecode(option), "--", "true", status=None)
    assert done.returncode and ("not UTF-8" in done.stderr or "no permission" in done.stderr)
