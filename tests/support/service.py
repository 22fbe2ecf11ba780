"""What the tests of tracerd and of its clients share."""

import contextlib
import json
import os
import re
import shutil
import socket
import tempfile
from pathlib import Path

import pytest
from support.harness import TRACECTL, daemon, dump, report, run, running, tell, tracectl, workload

MARKER = "copy_file_range"
MEMBERS, ALICE, BOB, OUTSIDER = 61000, 61001, 61002, 61003


def obedient(**kwargs):
    return running(workload("obedient"), **kwargs)


def call_numbers(trace):
    """The numbers that the obedient workload gave the calls that are in the trace."""
    events = dump(trace, "--kind", "syscall")
    return [int(str(event["args"][1]), 0) for event in events if event["name"] == MARKER]


def counted_calls(trace):
    """The same calls' count; 0 while the trace cannot be read yet."""
    done = tracectl("report", "syscalls", "-i", trace, "--json", status=None)
    rows = json.loads(done.stdout)["rows"] if done.returncode == 0 else []
    return sum(row["calls"] for row in rows if row["name"] == MARKER)


def is_complete(trace):
    return report(trace, "info")["complete"]


def listed(server):
    reply = json.loads(tracectl("list", "--json", env=server.env).stdout)
    return {recording["name"]: recording for recording in reply["recordings"]}


def one_line(done):
    """The error that a command printed, which must be all that it printed."""
    assert done.stderr.count("\n") == 1 and not done.stdout, done.stderr
    return done.stderr


def proc_text(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:
        return ""


def status_field(pid, key):
    match = re.search(rf"^{key}:\s+(\S+)", proc_text(pid, "status"), re.MULTILINE)
    return match and match[1]


def is_alive(pid):
    return status_field(pid, "State") not in (None, "Z", "X")


def descendants(pid):
    children = [int(child) for child in proc_text(pid, f"task/{pid}/children").split()]
    return children + [later for child in children for later in descendants(child)]


def connect(server):
    """A connection for speaking the protocol by hand."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(30)
    connection.connect(str(server.socket))
    return connection


def receive(connection):
    return json.loads(connection.recv(1 << 16))


def write_config(directory, text):
    path = Path(directory) / "tracer.conf"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


@contextlib.contextmanager
def cgroup_of_our_own():
    """An empty cgroup below this process's. What is put in it must end first."""
    mounts = re.findall(r"^\S+ (\S+) cgroup2 ", proc_text("self", "mounts"), re.MULTILINE)
    own = re.search(r"^0::(.*)", proc_text("self", "cgroup"), re.MULTILINE)
    if not mounts or not own:
        pytest.skip("cgroup v2 is not mounted")
    path = Path(mounts[0] + own[1]) / f"tracer-test-{os.getpid()}"
    try:
        path.mkdir()
    except OSError as error:
        pytest.skip(f"cannot create a cgroup: {error}")
    try:
        yield path
    finally:
        for directory, _, _ in os.walk(path, topdown=False):
            os.rmdir(directory)


class Machine:
    """A daemon, and copies of the programs, where users other than root can reach them."""

    def __init__(self, home, server):
        self.home, self.server, self.trace = home, server, home / "trace.trc"

    def user(self, uid):
        groups = [] if uid == OUTSIDER else [MEMBERS]
        place = {"env": self.server.env, "cwd": self.home}
        return {"user": uid, "group": uid, "extra_groups": groups, **place}

    def ctl(self, uid, *args, **kwargs):
        return run(self.home / "tracectl", *args, **self.user(uid), **kwargs)

    def refusal(self, uid, *args):
        return one_line(self.ctl(uid, *args, status=1))

    @contextlib.contextmanager
    def target(self, uid):
        with running(self.home / "obedient", **self.user(uid)) as process:
            tell(process, "ids")
            yield process


@contextlib.contextmanager
def machine_with(config="", **kwargs):
    with tempfile.TemporaryDirectory(prefix="tracer-access-") as name:
        home = Path(name)
        home.chmod(0o777)
        for program in (TRACECTL, workload("obedient")):
            os.chmod(shutil.copy(program, home), 0o755)
        with daemon(home, "--config", write_config(home, config), **kwargs) as server:
            os.chown(server.socket, 0, MEMBERS)
            yield Machine(home, server)


def helper_of(client, name):
    """The collector or the writer of a client's private daemon."""
    return next(pid for pid in descendants(client.pid) if proc_text(pid, "comm") == name + "\n")
