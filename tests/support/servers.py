"""Real servers for a test's own use: each a context manager that gives its process, ready."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.harness import BUILD, need, run, running, wait_until

NOBODY = {"user": "nobody", "group": "nogroup", "extra_groups": []}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_listening(port):
    # Not by connecting, which the server would count.
    rows = Path("/proc/net/tcp").read_text() + Path("/proc/net/tcp6").read_text()
    fields = (row.split() for row in rows.splitlines())
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in fields)


@contextlib.contextmanager
def listening(port, *argv, **kwargs):
    """A server once it listens on the port, with .port and .url. Its children end with it."""
    kwargs = {"stdout": subprocess.DEVNULL, "start_new_session": True, **kwargs}
    with running(*argv, **kwargs) as server:
        try:
            server.port, server.url = port, f"http://127.0.0.1:{port}"
            wait_until(lambda: server.poll() is not None or _is_listening(port), argv[0], 120)
            assert server.poll() is None, f"{argv} ended with {server.returncode}"
            yield server
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def get(url, timeout=60):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=timeout) as response:
        return response.read()


def repeat(action, seconds=1.5, clients=1, pause=0):
    """Has each client call action() again and again for that long. Gives the number of calls."""
    end = time.monotonic() + seconds

    def client(_):
        calls = 0
        while not calls or time.monotonic() < end:
            action()
            calls += 1
            time.sleep(pause)
        return calls

    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(client, range(clients)))


@contextlib.contextmanager
def _database_directory(name, create):
    """A copy, which nobody owns, of an empty database that is made once for each build."""
    template = BUILD / "tests" / f"{name}-template"
    with tempfile.TemporaryDirectory(prefix=f"tracer-{name}-") as directory:
        data = Path(directory) / "data"
        shutil.chown(directory, "nobody")
        if template.exists():
            run("cp", "-a", template, data)
        else:
            create(data)
            template.parent.mkdir(exist_ok=True)
            run("cp", "-a", data, copy := template.with_suffix(f".{os.getpid()}"))
            with contextlib.suppress(OSError):  # Another test was first.
                copy.rename(template)
        yield data


@contextlib.contextmanager
def postgres(*settings):
    """Settings are "name=value". .client is psql's command line, and .sql(text) runs it."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if not programs or not (programs / "initdb").exists():
        pytest.skip("postgresql is not installed")

    def create(data):
        run(programs / "initdb", "-A", "trust", "-U", "postgres", "-N", data, cwd="/", **NOBODY)

    with _database_directory("postgres", create) as data:
        port = free_port()
        argv = [programs / "postgres", "-D", data, "-p", port, "-k", data.parent]
        argv += [word for setting in settings for word in ("-c", setting)]
        log = data.parent / "log"
        with open(log, "w") as errors, listening(
            port, *argv, stderr=errors, cwd="/", **NOBODY
        ) as server:
            server.programs, server.log, server.data = programs, log, data
            server.address = ["-h", "127.0.0.1", "-p", port, "-U", "postgres"]
            server.client = [programs / "psql", *server.address, "-qAtX"]
            server.sql = lambda text: run(*server.client, "-c", text).stdout.strip()
            wait_until(lambda: "ready to accept" in log.read_text(), "postgres", 120)
            try:
                yield server
            finally:
                # Its children have sessions of their own, and its shared memory outlives a kill.
                server.send_signal(signal.SIGQUIT)
                server.wait()


@contextlib.contextmanager
def mariadb(*options):
    """.client is the command line of a client of the database `test`, and .sql(text) runs it."""
    need("mariadbd", "mariadb-install-db", "mariadb")
    small = ["--no-defaults", "--innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M"]

    def create(data):
        run("mariadb-install-db", *small, f"--datadir={data}", cwd="/", **NOBODY)

    with _database_directory("mariadb", create) as data:
        port = free_port()
        argv = ["mariadbd", *small, f"--datadir={data}", f"--socket={data.parent}/socket"]
        argv += [f"--port={port}", "--bind-address=127.0.0.1", "--skip-grant-tables", *options]
        with listening(port, *argv, stderr=subprocess.DEVNULL, cwd="/", **NOBODY) as server:
            server.data = data
            server.client = ["mariadb", "--no-defaults", "-h127.0.0.1", f"-P{port}", "-Nn", "test"]
            server.sql = lambda text: run(*server.client, "-e", text).stdout.strip()
            server.sql("SELECT 1")
            yield server


@contextlib.contextmanager
def nginx(directory, server_block="", http_block="access_log off;", workers=1):
    """Serves the files in the directory, unless server_block says otherwise."""
    need("nginx")
    port = free_port()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path {directory}/{kind};" for kind in kinds)
    config = Path(directory) / f"nginx-{port}.conf"
    config.write_text(
        f"daemon off; user root; worker_processes {workers}; pid {directory}/nginx-{port}.pid;"
        f" events {{}} http {{ {temporary} {http_block}"
        f" server {{ listen 127.0.0.1:{port}; root {directory}; {server_block} }} }}"
    )
    with listening(port, "nginx", "-e", "stderr", "-c", config) as server:
        wait_until(lambda: len(children(server.pid)) == workers, "nginx's workers")
        yield server


@contextlib.contextmanager
def gunicorn(application, *options, **kwargs):
    """Serves `app` of that Python file, which must answer `/`."""
    need("gunicorn")
    port = free_port()
    argv = ["gunicorn", "-b", f"127.0.0.1:{port}", "--pythonpath", Path(application).parent]
    argv += ["--log-level", "warning", *options, f"{Path(application).stem}:app"]
    kwargs["env"] = {**kwargs.get("env", os.environ), "PYTHONDONTWRITEBYTECODE": "1"}
    with listening(port, *argv, **kwargs) as server:
        get(server.url)
        yield server


def children(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [int(child) for task in tasks for child in (task / "children").read_text().split()]
