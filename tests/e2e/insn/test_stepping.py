"""-e insn -p: single-stepping follows a process, and leaves it as it was."""

import collections
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.harness import (
    dump,
    need,
    needs_root,
    recording,
    report,
    rows_by,
    running,
    tell,
    tracectl,
    wait_until,
    workload,
)
from support.insn_checks import COUNTED, SUBJECT, accesses_of, instructions, record_action
from support.service import ALICE, machine_with

pytestmark = needs_root


def is_traced(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return any("TracerPid:\t0\n" not in (task / "status").read_text() for task in tasks)


def cpu_lists(pid):
    return [os.sched_getaffinity(int(tid)) for tid in os.listdir(f"/proc/{pid}/task")]


@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
@pytest.mark.parametrize("args", [[], ["--within", "flags_saved"]], ids=["all", "within"])
def test_a_stepped_process_goes_on_unharmed(trace, end, args):
    with running("nice", SUBJECT) as subject:
        tell(subject, "spin")
        state, cpus = tell(subject, "state"), cpu_lists(subject.pid)
        with recording(trace, "-e", "insn", *args, "-p", subject.pid, status=None) as client:
            assert tell(subject, "state") == state
            subject.send_signal(signal.SIGSTOP)
            subject.send_signal(signal.SIGCONT)
            assert tell(subject, "epoll") == "waiting"
            client.send_signal(end)
            client.wait()
        wait_until(lambda: not is_traced(subject.pid), "the detach")
        assert tell(subject, "state") == "epoll 1"
        assert subject.stdout.readline().strip() == state
        assert cpu_lists(subject.pid) == cpus
    assert "intrusive" in client.messages


def test_stepping_has_the_system_calls_of_its_window(trace):
    record_action(trace, "ptrace", "counted")
    assert rows_by("function", trace, "insn")["counted"]["instructions"] == COUNTED
    assert rows_by("name", trace, "syscalls")["write"]["calls"] == 1
    assert dump(trace, "--kind", "switch_in") and report(trace, "insn")["lost"] == 0


def test_stepping_follows_children_and_execs(trace):
    with running(workload("insn_static"), env={}) as subject:
        tell(subject, "counted")
        with recording(trace, "-e", "insn", "-p", subject.pid):
            assert tell(subject, "children") == "counted"
            assert subject.stdout.readline() == "waited\n"
    stored = collections.defaultdict(list)
    for insn in instructions(trace):
        if insn["function"] == "counted":
            stored[insn["pid"]] += [value for way, *_, value in accesses_of(insn) if way == "W"]
    rounds = list(range(1000, 0, -1))
    assert sorted(stored.values()) == [rounds, 2 * rounds] and subject.pid not in stored
    assert report(trace, "insn")["lost"] == 0


def test_stepping_follows_an_exec_by_another_thread_than_the_first(trace):
    with running(workload("insn_static"), env={}) as subject:
        tell(subject, "counted")
        with recording(trace, "-e", "insn", "-p", subject.pid) as client:
            assert tell(subject, "replace") == "counted"
            client.wait()
        assert subject.wait() == 0
    assert rows_by("function", trace, "insn")["counted"]["instructions"] == COUNTED


@pytest.mark.parametrize("args, calls", [([], 2), (["--no-children"], 0)])
def test_within_waits_in_children_until_they_exec(trace, args, calls):
    with running(SUBJECT) as subject:
        tell(subject, "counted")
        args = "-e", "insn", "--within", "counted", *args, "-p", subject.pid
        with recording(trace, *args) as client:
            assert tell(subject, "children") == "counted"
            assert subject.stdout.readline() == "waited\n"
    assert len(instructions(trace)) == calls * COUNTED
    assert ("past an exec" in client.messages) == bool(calls)
    for event in dump(trace, "--kind", "exec"):
        own = [insn for insn in instructions(trace) if insn["pid"] == event["pid"]]
        assert all(insn["time_ns"] < event["time_ns"] for insn in own)


def test_an_ordinary_users_stepping_leaves_a_program_its_privileges():
    with machine_with() as machine:
        if os.statvfs(machine.home).f_flag & os.ST_NOSUID:
            pytest.skip("the temporary directory is mounted nosuid")
        program = shutil.copy(workload("insn_static"), machine.home)
        os.chmod(program, 0o755)
        with running(program, **machine.user(ALICE)) as subject:
            tell(subject, "counted")
            os.chown(program, -1, 54321)
            os.chmod(program, 0o2755)
            argv = machine.home / "tracectl", "record", "-e", "insn", "-p", subject.pid
            with running(*argv, stderr=subprocess.PIPE, **machine.user(ALICE)) as client:
                wait_until(lambda: is_traced(subject.pid), "the stepper")
                assert tell(subject, "regroup") == "group 54321"
                assert "privileged program" in client.stderr.read()


@pytest.mark.parametrize("args", [[], ["--within", "counted"]], ids=["all", "within"])
def test_a_waiting_process_survives_the_killing_of_its_stepper(trace, args):
    with running(SUBJECT) as subject:
        state = tell(subject, "state")
        with recording(trace, "-e", "insn", *args, "-p", subject.pid) as client:
            assert tell(subject, "epoll") == "waiting"
            call = Path(f"/proc/{subject.pid}/syscall")
            stat = Path(f"/proc/{subject.pid}/stat")
            wait_until(
                lambda: call.read_text().startswith("232 ") and ") S " in stat.read_text(), "epoll"
            )
            status = Path(f"/proc/{subject.pid}/status").read_text()
            stepper = int(re.search(r"TracerPid:\t(\d+)", status)[1])
            assert stepper > 0 and b"record" not in Path(f"/proc/{stepper}/cmdline").read_bytes()
            os.kill(stepper, signal.SIGKILL)
            client.wait()
        assert tell(subject, "counted") == "epoll 1"
        assert subject.stdout.readline() == "counted\n"
        assert tell(subject, "state") == state
    assert "the stepper was killed" in client.messages


def test_a_process_under_a_debugger_is_refused(trace):
    need("strace")
    with running(SUBJECT) as subject:
        with running("strace", "-p", subject.pid, stderr=subprocess.DEVNULL):
            wait_until(lambda: is_traced(subject.pid), "strace")
            done = tracectl("record", "-o", trace, "-e", "insn", "-p", subject.pid, status=1)
    assert "already traced" in done.stderr and not trace.exists()


def stat_fields(pid):
    """From the state on; the last is the signal of a stop that its tracer has yet to collect."""
    return Path(f"/proc/{pid}/task/{pid}/stat").read_text().rpartition(") ")[2].split()


def stop_between_steps(stepper, pid):
    os.kill(stepper, signal.SIGSTOP)
    wait_until(lambda: stat_fields(stepper)[-1] == "0" and stat_fields(stepper)[0] == "t", "a stop")
    fields = stat_fields(pid)
    if fields[0] == "t" and fields[-1] == "0":
        return True
    os.kill(stepper, signal.SIGCONT)


@pytest.mark.parametrize("killed", [True, False], ids=["killed", "Ctrl-C"])
def test_a_running_process_survives_a_stepper_that_stops_between_two_steps(trace, killed):
    with running(SUBJECT, "loop") as subject:
        subject.stdout.readline()
        cpus = cpu_lists(subject.pid)
        with recording(trace, "-e", "insn", "-p", subject.pid) as client:
            wait_until(lambda: is_traced(subject.pid), "the stepper")
            status = Path(f"/proc/{subject.pid}/status").read_text()
            stepper = int(re.search(r"TracerPid:\t(\d+)", status)[1])
            wait_until(lambda: stop_between_steps(stepper, subject.pid), "a collected step")
            if killed:
                os.kill(stepper, signal.SIGKILL)
                client.wait()
        ticks = int(stat_fields(subject.pid)[11])
        wait_until(lambda: int(stat_fields(subject.pid)[11]) > ticks + 1, "it to run on")
        assert not is_traced(subject.pid) and cpu_lists(subject.pid) == cpus
    assert ("the stepper was killed" in client.messages) == killed


def test_a_timed_wait_outlives_a_filter_that_lacks_restart_syscall(trace):
    script = """if True:
        import ctypes, select
        ALLOW, KILL = ctypes.c_uint(0x7FFF0000), ctypes.c_uint(0x80000000)
        seccomp = ctypes.CDLL("libseccomp.so.2")
        seccomp.seccomp_init.restype = ctypes.c_void_p
        rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
        call = seccomp.seccomp_syscall_resolve_name(b"restart_syscall")
        assert not seccomp.seccomp_rule_add(rules, KILL, call, 0)
        assert not seccomp.seccomp_load(rules)
        (waiter := select.poll()).register(0)
        print(flush=True)
        waiter.poll(10**6)
        print("woken")"""
    with running(sys.executable, "-c", script) as subject:
        subject.stdout.readline()
        wchan = Path(f"/proc/{subject.pid}/wchan")
        wait_until(lambda: "poll" in wchan.read_text(), "its wait")
        tracectl("record", "-o", trace, "-e", "insn", "-p", subject.pid, "-d", "100ms")
        wait_until(lambda: not is_traced(subject.pid), "the detach")
        assert tell(subject) == "woken"
