"""A small part of `make check-faults`."""

import pytest
from faults.run import sweep
from support.harness import needs_root, unsanitized

pytestmark = [needs_root, unsanitized("the injector brings its own allocator")]


def check(tmp_path, which, **how):
    (directory := tmp_path / "sweep").mkdir()
    _, tally, wrong = sweep(directory, *which.split("/"), **how)
    assert not wrong, "\n".join(wrong)
    assert tally.keys() - {"not reached", "unaffected"}, "no fault had an effect"


@pytest.mark.parametrize("which", ["record/spawner/write", "calls/writer/write"])
def test_each_place_that_writes(tmp_path, which):
    check(tmp_path, which, mode="sites")


@pytest.mark.parametrize("scenario", ["record", "stopped"])
def test_each_message_of_the_server(tmp_path, scenario):
    check(tmp_path, scenario + "/server/write")


@pytest.mark.parametrize(
    "which, sample",
    [("summary/client", 40), ("export-perfetto/client", 40), ("record/collector", 6)],
)
def test_some_allocations(tmp_path, which, sample):
    check(tmp_path, which + "/allocation", sample=sample)
