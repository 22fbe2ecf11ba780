"""-p takes the processes below its targets, whatever the pid namespace."""

import os
import shutil

import pytest
from support.harness import (
    TRACECTL,
    daemon,
    dump,
    needs_root,
    recording,
    rows_by,
    run,
    running,
    tell,
    workload,
)
from support.service import ALICE, machine_with

pytestmark = needs_root
TREE = workload("process_tree")
LIGHT = ("-e", "syscalls", "--syscalls", "getppid")


def calls(trace):
    return rows_by("name", trace, "syscalls").get("getppid", {"calls": 0})["calls"]


@pytest.mark.parametrize("options, workers", [((), 6), (("--no-children",), 0)])
def test_children_that_already_run(trace, options, workers):
    with running(TREE) as server, running(TREE) as bystander:
        tell(server, "grow 3")
        tell(bystander, "grow 1")
        with recording(trace, *LIGHT, *options, "-p", server.pid) as client:
            assert tell(server, "work 100") == "6"
            tell(bystander, "work 1")
    assert calls(trace) == 100 * workers
    assert ("(7 processes)" in client.messages) == bool(workers)


@pytest.mark.parametrize("attempt", range(3))
def test_children_born_during_the_attach(trace, attempt):
    with running(TREE) as server:
        tell(server, "spawn")
        with recording(trace, *LIGHT, "-p", server.pid):
            workers = int(tell(server, "work 10"))
    assert workers > 3 and calls(trace) == 10 * workers


def test_each_child_is_checked_against_the_clients_rights():
    with machine_with() as machine:
        with running(shutil.copy(TREE, machine.home), **machine.user(ALICE)) as server:
            tell(server, "grow 2")
            tell(server, "hide")
            said = machine.ctl(ALICE, "record", *LIGHT, "-p", server.pid, "--detach", "tree").stderr
            assert tell(server, "work 100") == "5"
            machine.ctl(ALICE, "stop", "tree")
        assert "1 child process is left out" in said and "(5 processes)" in said
        assert calls(machine.trace) == 400


@pytest.mark.parametrize("private", [True, False])
def test_the_recorder_below_its_target_is_left_out(tmp_path, trace, private):
    script = '"$0" record -e syscalls -p $$ -d 100ms -o "$1"; echo $$'
    with daemon(tmp_path) as server:
        shell = run("sh", "-c", script, TRACECTL, trace, env=None if private else server.env)
    assert {event["pid"] for event in dump(trace, "--kind", "thread")} == {int(shell.stdout)}


def test_a_pid_that_has_gone_is_a_warning(trace):
    gone = run("sh", "-c", "echo $$").stdout.strip()
    with running(TREE) as server:
        tell(server, "grow 1")
        with recording(trace, *LIGHT, "-p", f"{gone},{server.pid}") as client:
            tell(server, "work 5")
    assert f"warning: {gone} does not run" in client.messages and calls(trace) == 10


@pytest.mark.parametrize(
    "script",
    [
        '"$0" record -o "$1" -- "$2" <"$3"',
        'mkfifo "$3.go"; (read -r _ <"$3.go"; cat "$3") | "$2" &'
        '"$0" record -o "$1" -p $! --ready-fd 9 9>"$3.go"',
    ],
    ids=["command", "attach"],
)
def test_proc_of_another_pid_namespace(tmp_path, trace, script):
    if run("unshare", "-pf", "true", status=None).returncode:
        pytest.skip("cannot create a pid namespace")
    orders = tmp_path / "orders"
    orders.write_text("grow 1\nwork 21\n")
    run("unshare", "-pf", "sh", "-c", script, TRACECTL, trace, TREE, orders)
    assert calls(trace) == 42
    assert any(event["path"] == str(TREE) for event in dump(trace, "--kind", "mapping"))
    assert os.readlink("/proc/self") == str(os.getpid())
