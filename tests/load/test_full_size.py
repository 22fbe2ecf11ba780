"""The sizes that Tracer is meant to bear."""

from support import load_cases as cases
import pytest
from support.harness import needs_root, run

pytestmark = needs_root


@pytest.fixture
def trace(tmp_path):
    yield tmp_path / "trace.trc"
    (tmp_path / "trace.trc").unlink(missing_ok=True)


@pytest.mark.parametrize("what", ["threads", "births"])
def test_ten_thousand_threads(trace, what):
    cases.threads(trace, 10_000, what)


def test_a_hundred_thousand_processes(trace):
    cases.processes(trace, 100_000)


def test_fifty_thousand_mappings(trace, tmp_path):
    cases.mappings(trace, 50_000)
    cases.probed_mappings(tmp_path, 50_000)


def test_500_mb_of_debug_information(trace, tmp_path):
    program, count = cases.link_units(tmp_path, 500_000_000)
    try:
        cases.debug_information(trace, program, count)
        # As clang leaves it: nothing but the units themselves says which has an address.
        run("objcopy", "--remove-section", ".debug_aranges", program)
        cases.debug_information(trace, program, count)
    finally:
        program.unlink()


def test_twenty_recordings_at_once(tmp_path):
    cases.recordings_at_once(tmp_path, 20, 20_000)


def test_a_thousand_attaches(tmp_path):
    cases.attach_cycles(tmp_path, 1000)
