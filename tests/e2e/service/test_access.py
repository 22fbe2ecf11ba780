"""The access rules and limits, as ordinary users meet them."""

import json
import os
import re
import shutil
import subprocess

import pytest
from support.harness import TRACECTL, daemon, dump, needs_root, run, running, tell, tracectl
from support.harness import SANITIZER, wait_until, workload
from support.service import (
    call_numbers,
    connect,
    counted_calls,
    listed,
    obedient,
    one_line,
    receive,
)
from support.service import (
    ALICE,
    BOB,
    MEMBERS,
    OUTSIDER,
    cgroup_of_our_own,
    descendants,
    is_complete,
)
from support.service import machine_with

pytestmark = needs_root
LIGHT = ("-e", "syscalls")


@pytest.fixture
def machine():
    with machine_with() as made:
        yield made


@pytest.fixture
def cgroup():
    with cgroup_of_our_own() as path:
        yield path


def test_own_process_is_allowed_without_kernel_addresses_or_strangers(machine):
    with machine.target(ALICE) as target:
        machine.ctl(ALICE, "record", "-p", target.pid, "-F", 4999, "--detach", "mine")
        for _ in range(20):
            tell(target, "calls 1000")
        tell(target, "child")
        machine.ctl(ALICE, "stop", "mine")
    assert machine.trace.stat().st_uid == ALICE and counted_calls(machine.trace) == 20000
    events = [event for event in dump(machine.trace) if event["kind"] != "syscall"]
    assert {"sample", "fault"} <= {event["kind"] for event in events}
    assert all(event.get("phys") is None for event in events)
    text = json.dumps(events)
    assert not re.search(r"0xffff(?!ffffff600000)(?!ffffff601000)[0-9a-f]{12}", text)
    # This process woke the target each time that it wrote. A parent's pid is no secret to it.
    assert not re.search(rf'(?<!parent_)(pid|tid)": {os.getpid()}\b|python|pytest', text)


def test_own_command_is_allowed(machine):
    machine.ctl(ALICE, "record", *LIGHT, "--", "./obedient", input="calls 7\n")
    assert counted_calls(machine.trace) == 7


def test_others_processes_are_refused(machine):
    with machine.target(BOB) as bobs, obedient() as roots, machine.target(ALICE) as own:
        thread = tell(bobs, "thread")
        for args in (("-p", bobs.pid), ("-t", thread), ("-p", f"{own.pid},{roots.pid}")):
            assert "another user's" in machine.refusal(ALICE, "record", *args)
        tell(own, "hide")
        assert "not dumpable" in machine.refusal(ALICE, "record", "-p", own.pid)
    assert not machine.trace.exists()


def test_system_wide_is_refused(machine):
    # With an event that does not exist, a broken rule would still record nothing.
    assert "are for root" in machine.refusal(ALICE, "record", "-a", "-e", "nonsense")


def test_configuration_grants_cgroups_to_a_group(cgroup):
    args = ("record", *LIGHT, "--cgroup", cgroup)
    with machine_with(f"[daemon]\nsystem_wide_group = {ALICE}\n") as machine:
        with machine.target(BOB) as target:
            (cgroup / "cgroup.procs").write_text(str(target.pid))
            assert "are for root" in machine.refusal(BOB, *args)
            assert "only root may probe" in machine.refusal(ALICE, *args, "-e", "heap")
            machine.ctl(ALICE, *args, "--detach", "wide")
            tell(target, "calls 4")
            machine.ctl(ALICE, "stop", "wide")
        assert counted_calls(machine.trace) == 4


def test_without_the_group_or_a_daemon_the_cure_is_named(machine):
    assert "usermod -aG tracer" in machine.refusal(OUTSIDER, "record", "--", "true")
    no_daemon = ("--socket", machine.home / "none")
    assert "use sudo" in machine.refusal(ALICE, *no_daemon, "record", "--", "true")


@pytest.mark.parametrize("change", ["setuid", "hide"])
def test_target_that_gains_privilege_is_dropped(machine, change):
    program = shutil.copy(machine.home / "obedient", machine.home / "setuid")
    os.chown(program, BOB, MEMBERS)
    os.chmod(program, 0o4750)
    with machine.target(ALICE) as target:
        machine.ctl(ALICE, "record", *LIGHT, "-p", target.pid, "--detach", "mine")
        tell(target, "calls 3")
        tell(target, f"exec {program}" if change == "setuid" else "hide")
        if change == "setuid" and tell(target, "ids").split()[1] != str(BOB):
            pytest.skip("setuid has no effect here")
        tell(target, "calls 50")
        machine.ctl(ALICE, "stop", "mine", status=None)
    assert call_numbers(machine.trace) == [1, 2, 3]


def test_users_cannot_see_each_others_recordings(machine):
    ring = ("record", *LIGHT, "--ring", "1M", "--detach", "ring", "-p")
    with machine.target(ALICE) as alices, machine.target(BOB) as bobs:
        machine.ctl(ALICE, *ring, alices.pid)
        assert machine.ctl(BOB, "list").stdout == "No recordings.\n"
        assert json.loads(machine.ctl(BOB, "status", "--json").stdout)["recordings"] == 0
        for command in ("snapshot", "stop"):
            for whose in ((), ("--user", ALICE)):
                assert "no recording is named" in machine.refusal(BOB, command, "ring", *whose)
        machine.ctl(BOB, *ring, bobs.pid)
        env = machine.server.env
        assert "--user" in one_line(tracectl("stop", "ring", env=env, status=1))
        tracectl("stop", "ring", "--user", BOB, env=env)
        assert listed(machine.server)["ring"]["uid"] == ALICE


def test_limits_are_for_each_user():
    config = "[daemon]\nrecordings_per_user = 1\nmemory_per_user = 100M\n"
    ring = ("record", *LIGHT, "--buffer", "64K", "--ring")
    with machine_with(config) as machine, machine.target(ALICE) as target:
        own = ("-p", target.pid, "--detach")
        assert "memory_per_user" in machine.refusal(ALICE, *ring, "90M", *own, "big")
        assert "memory_per_user" in machine.refusal(ALICE, "record", "--buffer", "33M", *own, "big")
        assert "only root" in machine.refusal(ALICE, "record", "-F", 10001, *own, "fast")
        machine.ctl(ALICE, *ring, "1M", *own, "first")
        assert "recordings_per_user" in machine.refusal(ALICE, *ring, "1M", *own, "second")
        machine.ctl(BOB, *ring, "1M", "--", "true")
        machine.ctl(ALICE, "stop", "first")
        machine.ctl(ALICE, *ring, "1M", *own, "second")


@pytest.mark.parametrize("event", ["cpu", "task-clock", "memory", "cycles", "r00c0"])
def test_short_period_is_refused_for_whatever_interrupts(machine, event):
    args = ("record", "-e", event, "-c", 99999, "--", "true")
    assert "only root may sample" in machine.refusal(ALICE, *args)


def test_short_period_is_allowed_for_the_kernels_own_events(machine):
    machine.ctl(ALICE, "record", "-e", "page-faults", "-c", 2, "--", "true")


@pytest.mark.skipif(SANITIZER == "tsan", reason="under TSan it takes minutes to fill the output")
def test_recording_that_outgrows_the_memory_limit_is_ended_in_good_order():
    admitted = 64 + (4 + 2) * os.sysconf("SC_NPROCESSORS_ONLN") + 1
    config = f"[daemon]\nmemory_per_user = {admitted}M\nstop_timeout = 5m\n"
    with machine_with(config) as machine:
        with machine.target(ALICE) as target:
            argv = (machine.home / "tracectl", "record", *LIGHT, "--buffer", "4M", "-o", "-")
            argv += ("-p", target.pid)
            with running(*argv, stderr=subprocess.PIPE, **machine.user(ALICE)) as client:
                assert client.stderr.readline().startswith("Recording")

                # While nobody reads the output, events pile up in the daemon.
                def is_stopping():
                    tell(target, "calls 40000")
                    return [job["state"] for job in listed(machine.server).values()] == ["stopping"]

                wait_until(is_stopping, "the limit to be noticed", timeout=120)
                machine.trace.write_bytes(client.stdout.buffer.read())
                assert "memory_per_user" in client.stderr.read() and client.wait() == 0
        assert is_complete(machine.trace)


def test_connection_limit_is_for_each_user():
    with machine_with("[daemon]\nconnections_per_user = 1\nrequest_timeout = 1m\n") as machine:
        machine.server.socket.chmod(0o666)
        os.seteuid(ALICE)
        try:
            held, refused = connect(machine.server), connect(machine.server)
        finally:
            os.seteuid(0)
        with held, refused:
            assert "connections_per_user" in receive(refused)["message"]
            assert "connections_per_user" in machine.refusal(ALICE, "status")
            machine.ctl(BOB, "status")


@pytest.mark.parametrize("flag", ["-p", "-t"])
def test_client_in_a_container_uses_its_own_pids(tmp_path, trace, flag):
    container = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")
    if run(*container, "true", status=None).returncode:
        pytest.skip("cannot create a pid namespace")
    with daemon(tmp_path) as server, running(*container, workload("obedient")) as target:
        thread = tell(target, "thread")
        assert (tell(target, "ids"), thread) == ("1 0", "2")
        inside = ("nsenter", "--pid", "--mount", "--target", descendants(target.pid)[0])
        args = (*LIGHT, flag, 1 if flag == "-p" else thread, "-o", trace, "--detach", "inner")
        run(*inside, TRACECTL, "record", *args, env=server.env)
        tell(target, "calls 6")
        tracectl("stop", "inner", env=server.env)
    assert counted_calls(trace) == 6
