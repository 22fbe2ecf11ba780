"""Who is followed, and the records of their lives."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest
from support.harness import (
    TRACECTL,
    dump,
    need,
    needs_root,
    record,
    recording,
    report,
    rows_by,
    run,
    tell,
    wait_until,
    workload,
)
from support.known_calls import known_calls
from support.service import descendants
from support.service import ALICE, BOB, MEMBERS, machine_with

pytestmark = needs_root


def calls(trace, name):
    return rows_by("name", trace, "syscalls").get(name, {"calls": 0})["calls"]


def test_one_thread(trace):
    with known_calls() as target, recording(trace, "-t", target.old_tids[1]):
        tell(target, "everywhere 100")
    assert (calls(trace, "getppid"), calls(trace, "getuid"), calls(trace, "chdir")) == (100, 0, 0)


def test_several_processes(trace):
    with known_calls() as one, known_calls() as two:
        with recording(trace, "-p", f"{one.pid},{two.pid}"):
            tell(one, "loop 100")
            tell(two, "loop 11")
    assert calls(trace, "getppid") == 111


def test_no_children_still_follows_threads(trace):
    with known_calls() as target, recording(trace, "-p", target.pid, "--no-children"):
        tell(target, "everywhere 100")
    assert (calls(trace, "getuid"), calls(trace, "getgid")) == (300, 0)


def test_threads_born_and_dying_during_the_attach(trace):
    """A relay that the attach missed once would stay missed, with all its later threads."""
    with known_calls() as target:
        tell(target, "churn 4")
        for _ in range(3):
            with recording(trace, "-p", target.pid, "-e", "syscalls"):
                tell(target, "relay 500")
            assert calls(trace, "getegid") == 500 and report(trace, "syscalls")["lost"] == 0


def test_the_life_of_a_process(trace):
    with known_calls() as target, recording(trace, "-p", target.pid):
        child = int(tell(target, "everywhere 1"))
        tell(target, "rename")
        os.kill(target.pid, signal.SIGUSR1)
        tell(target, "nap 2")
        assert tell(target, "exec") == "replaced"
        tell(target)
        assert target.wait() == 3
    events = dump(trace, "--kind", "fork,exec,exit,comm,signal")

    def of(kind):
        return [event for event in events if event["kind"] == kind]

    assert [e["parent_pid"] for e in of("fork") if e["pid"] == child] == [target.pid]
    assert [e["comm"] for e in of("comm")] == ["renamed"]
    assert [e["sender_pid"] for e in of("signal") if e["signal"] == signal.SIGUSR1] == [os.getpid()]
    (replaced,) = of("exec")
    assert replaced["tid"] == target.pid != replaced["old_tid"]
    assert replaced["path"] == "/bin/sh"
    assert replaced["argv"] == ["sh", "-c", "echo replaced; read line; exit 3", "two words"]
    assert [e["status"] for e in of("exit") if e["pid"] == child] == [7 << 8]
    assert (of("exit")[-1]["tid"], of("exit")[-1]["status"]) == (target.pid, 3 << 8)


def test_a_recorder_in_a_pid_namespace_uses_its_numbers(trace):
    need("unshare")
    inside = ["unshare", "--pid", "--fork", "--mount-proc", TRACECTL, "record", "-o", trace]
    done = run(*inside, "--", workload("known_calls"), input="everywhere 10\n")
    child = int(done.stdout.split()[-1])
    assert child < 100
    assert rows_by("name", trace, "syscalls", "--pid", child)["getgid"]["calls"] == 10
    assert any("libc" in row["object"] for row in report(trace, "maps")["rows"])


REUSE = """
sleep 1000 & first=$!
sleep 1000 & second=$!
mkfifo "$1.log"
"$0" record -o "$1" -e syscalls -p $first,$second 2>"$1.log" & recorder=$!
exec 3<"$1.log"
read -r line <&3
kill $first; wait $first
"$2" $first sh -c '/bin/true; echo $$' >"$1.pid"
echo $first
kill $second; wait $recorder
"""


def test_a_stranger_who_gets_a_targets_pid_is_not_followed(trace):
    need("unshare")
    script = ["sh", "-c", REUSE, TRACECTL, trace, workload("with_pid")]
    done = run("unshare", "--pid", "--fork", "--mount-proc", *script)
    assert done.stdout == Path(f"{trace}.pid").read_text()
    assert len(dump(trace, "--kind", "exit")) == 2 and not dump(trace, "--kind", "fork")


@pytest.mark.parametrize("stalled", [False, True], ids=["running", "stalled"])
def test_a_user_does_not_learn_where_a_setuid_program_is_loaded(stalled):
    with machine_with() as machine, machine.target(ALICE) as target:
        program = shutil.copy(machine.home / "obedient", machine.home / "setuid")
        os.chown(program, BOB, MEMBERS)
        os.chmod(program, 0o4750)
        machine.ctl(ALICE, "record", "-e", "cpu", "-p", target.pid, "--detach", "mine")
        collector = descendants(machine.server.pid)[0]
        os.kill(collector, signal.SIGSTOP if stalled else 0)
        tell(target, f"exec {program}")
        owner = tell(target, "ids").split()[1]
        maps = Path(f"/proc/{target.pid}/maps").read_text().splitlines()
        if stalled:
            target.kill()
            target.wait()
            os.kill(collector, signal.SIGCONT)
        machine.ctl(ALICE, "stop", "mine", status=None)
        if owner != str(BOB):
            pytest.skip("setuid has no effect here")
        secrets = {int(line.split("-")[0], 16) for line in maps if "[vsyscall]" not in line}
        seen = {int(event["start"], 16) for event in dump(machine.trace, "--kind", "mapping")}
        assert seen and not seen & secrets


def test_a_user_gets_the_mappings_of_every_ordinary_exec():
    with machine_with() as machine:
        machine.ctl(ALICE, "record", "--", "sh", "-c", "for i in 1 2 3 4 5; do ./obedient; done")
        events = dump(machine.trace, "--kind", "mapping")
    assert len({e["pid"] for e in events if e["path"].endswith("/obedient")}) == 5


@contextlib.contextmanager
def cgroup():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    root = next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)
    if not root or not os.access(root, os.W_OK):
        pytest.skip("no cgroup v2 hierarchy can be written to")
    path = root / f"tracer-test-{os.getpid()}"
    (path / "below").mkdir(parents=True)
    try:
        yield path
    finally:
        wait_until(lambda: "populated 0" in (path / "cgroup.events").read_text(), "an empty cgroup")
        (path / "below").rmdir()
        path.rmdir()


def test_a_cgroup_with_members_that_come_and_go(trace):
    with cgroup() as path, known_calls() as member, known_calls() as visitor:
        home = Path(f"/proc/{visitor.pid}/cgroup").read_text().split("0::/")[1].strip()
        (path / "below/cgroup.procs").write_text(str(member.pid))
        with recording(trace, "--cgroup", path):
            tell(member, "everywhere 100")
            tell(visitor, "everywhere 1000")
            (path / "below/cgroup.procs").write_text(str(visitor.pid))
            tell(visitor, "everywhere 10")
            (path.parent / home / "cgroup.procs").write_text(str(visitor.pid))
            tell(visitor, "everywhere 1000")
    assert [calls(trace, name) for name in ("getppid", "getuid", "getgid")] == [220, 330, 110]


def test_only_the_chosen_cpu(trace):
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("needs CPUs 0 and 1")
    script = 'for c in 0 1; do echo everywhere 1$c | taskset -c $c "$0"; done'
    record(trace, "-C", 1, "--", "sh", "-c", script, workload("known_calls"))
    assert calls(trace, "chdir") == 11
