"""A pytest plugin: a test fails if a sanitizer has spoken in any process since the test before."""

import mmap
import os
import re
import struct
import tempfile

import pytest
from support.harness import PROGRAMS, run

LOG_SIZE = 1 << 20  # As in hooks.c.
HEADER = struct.Struct("Q")


def name_frames(text):
    """A sandboxed process cannot open its own program to name the frames of a report."""

    def name(frame):
        program = PROGRAMS / frame[1]
        return " ".join(run("addr2line", "-fpie", program, frame[2]).stdout.split())

    return re.sub(r"\(\S*/(tracerd|tracectl)\+(0x\w+)\)", name, text)


def take(log):
    (size,) = HEADER.unpack_from(log)
    text = log[HEADER.size : HEADER.size + size].decode(errors="replace")
    if size:
        HEADER.pack_into(log, 0, 0)
    return name_frames(text)


@pytest.fixture(scope="session", autouse=True)
def sanitizer_log():
    with tempfile.NamedTemporaryFile(prefix="tracer-sanitizer-") as file:
        file.truncate(LOG_SIZE)
        os.chmod(file.name, 0o666)  # Some tests run clients as other users.
        os.environ["TRACER_SANITIZER_LOG"] = file.name
        with mmap.mmap(file.fileno(), LOG_SIZE) as log:
            yield log
            if text := take(log):
                pytest.fail(text, pytrace=False)


@pytest.fixture(autouse=True)
def sanitizers_are_silent(sanitizer_log):
    yield
    if text := take(sanitizer_log):
        pytest.fail(text, pytrace=False)
