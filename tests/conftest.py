import gc

import pytest


@pytest.fixture(scope="module", autouse=True)
def collects_garbage_afterwards():
    """The tests are the clients and peers of traced servers, which would wait out their pauses.

    With a few dumps of traces in memory, a full collection takes over 100 ms.
    """
    gc.disable()
    yield
    gc.enable()
    gc.collect()
