import pytest


@pytest.fixture
def trace(tmp_path):
    """Where the test's trace goes."""
    return tmp_path / "trace.trc"
