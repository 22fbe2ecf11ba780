import os
from pathlib import Path

import pytest
from support.corpus import Case


def pytest_collection_modifyitems(config, items):
    """`make check` has the quick scenarios, and `make check-corpus` all."""
    if os.environ.get("TRACER_CORPUS") == "all":
        return
    here = Path(__file__).parent
    slow = [i for i in items if here in i.path.parents and not i.get_closest_marker("quick")]
    config.hook.pytest_deselected(items=slow)
    items[:] = [item for item in items if item not in slow]


@pytest.fixture
def case(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("recording needs root")
    with Case(tmp_path) as scenario:
        yield scenario
