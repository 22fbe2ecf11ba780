"""The Python programs that tests and benchmarks trace."""

import contextlib
import json
import socket
import sys
from pathlib import Path

import pytest

from support.harness import ROOT, need, run, running

PYTHON = Path("/usr/bin/python3")
SCENES = ROOT / "tests/workloads/python_scenes.py"
SERVER = ROOT / "tests/workloads/python_server.py"


@contextlib.contextmanager
def shop(directory, *options):
    """Debian's gunicorn with a Flask application. .fetch() makes one request."""
    need("gunicorn")
    if run(sys.executable, "-c", "import flask", status=None).returncode:
        pytest.skip("python3-flask is not installed")
    path = Path(directory) / "shop.sock"

    def fetch():
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(path))
            connection.sendall(b"GET /items HTTP/1.0\r\nHost: shop\r\n\r\n")
            return json.loads(connection.makefile("rb").read().split(b"\r\n\r\n")[1])

    # With the socket made here, a request waits until a worker is ready.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        argv = [PYTHON, "-B", "-m", "gunicorn", "--bind", f"fd://{listener.fileno()}", *options]
        argv += ["--log-level", "error", "--chdir", SCENES.parent, "python_shop:app"]
        with running(*argv, pass_fds=[listener.fileno()]) as server:
            listener.close()
            server.fetch = fetch
            try:
                fetch()
                yield server
            finally:
                server.terminate()
                server.wait()
