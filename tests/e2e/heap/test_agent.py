"""The heap's agent: what it sees, where it gives way to traps, and that it does no harm."""

import contextlib
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support.attach_checks import (
    HABITS,
    assert_survives_cycles,
    assert_survives_kills,
    code_of,
    debugged,
    finish,
    needs_agent,
)
from support.harness import (
    TRACECTL,
    daemon,
    dump,
    need,
    needs_root,
    record,
    recording,
    report,
    run,
    running,
    tell,
    tracectl,
    wait_until,
    workload,
)
from support.service import ALICE, descendants, helper_of, is_alive, machine_with, status_field

pytestmark = [needs_root, needs_agent]

EXACT = ("-e", "heap", "--heap-interval", "1")
SUBJECT = workload("attach_subject")
ORDERS = workload("heap_orders")
UPROBES, AGENT = 2, 3


def methods(trace):
    return {event["pid"]: event["method"] for event in dump(trace, "--kind", "heap_start")}


def kept(trace, *args):
    """How many blocks heap_orders made in keep(), and how many of them are live."""
    rows = [row for row in report(trace, "heap", *args)["rows"] if row["stack"][0] == "keep"]
    return sum(row["allocs"] for row in rows), sum(row["live_allocs"] for row in rows)


@contextlib.contextmanager
def orders(*argv, **kwargs):
    with running(*(argv or [ORDERS]), **kwargs) as target:
        assert tell(target, "keep") == "done"
        yield target


@pytest.mark.parametrize("habit", HABITS)
def test_a_busy_program_does_not_notice(habit):
    assert_survives_cycles(habit, 4)


def test_the_injector_can_be_killed():
    assert_survives_kills([SUBJECT, "sleep"], 3, 23)


def test_the_pause_and_the_method_are_shown(trace):
    with orders() as target, recording(trace, *EXACT, "-p", target.pid) as client:
        tell(target, "keep")
    assert "agent is in 1 process; the longest pause was" in client.messages
    heap = report(trace, "heap")
    assert heap["method"] == "agent" and heap["pause_ns"] > 0
    assert "by the agent" in tracectl("report", "heap", "-i", trace).stdout


@pytest.mark.parametrize("flags", [["musl-gcc"], ["cc", "-static"]])
def test_musl_and_static_programs(trace, tmp_path, flags):
    need(flags[0])
    source = Path(__file__).parents[2] / "workloads/heap_orders.c"
    run(*flags, "-O1", "-D_GNU_SOURCE", "-DNO_SECCOMP", source, "-o", tmp_path / "orders")
    with orders(tmp_path / "orders") as target:
        with recording(trace, *EXACT, "--heap-method", "agent", "-p", target.pid):
            for order in ("keep", "thread", "thread"):
                tell(target, order)
    assert kept(trace) == (300, 30)


def test_a_tree_with_forks_and_an_exec_gets_one_method_each(trace):
    with orders() as target:
        earlier = int(tell(target, "fork"))
        code = code_of(earlier)
        with recording(trace, *EXACT, "-p", target.pid):
            tell(target, "keep")
            later = int(tell(target, "fork"))
            tell(target, "keep")
            other = int(tell(target, "fork"))
            assert tell(target, "exec") == "done"
            wait_until(lambda: code_of(other) != code, "the probes of the new program")
            wait_until(lambda: tell(target, "probed") == "1", "the last of them")
            tell(target, "keep")
        assert code_of(earlier) == code_of(later) == code_of(target.pid) == code
    assert methods(trace) == {target.pid: AGENT, earlier: AGENT, later: AGENT, other: UPROBES}
    for pid in (earlier, later, other):
        assert kept(trace, "--pid", pid) == (100, 10)
    assert f"by uprobes in pid {other}" in tracectl("report", "heap", "-i", trace).stdout


def test_two_recordings_at_once(tmp_path):
    traces = tmp_path / "first.trc", tmp_path / "second.trc"
    with orders() as target:
        code = code_of(target.pid)
        with contextlib.ExitStack() as first:
            first.enter_context(recording(traces[0], *EXACT, "-p", target.pid))
            tell(target, "keep")
            with recording(traces[1], *EXACT, "--heap-method", "agent", "-p", target.pid):
                tell(target, "keep")
                first.close()
                tell(target, "keep")
                tell(target, "keep")
        wait_until(lambda: code_of(target.pid) == code, "the hooks to go")
    assert (kept(traces[0]), kept(traces[1])) == ((200, 20), (300, 30))


def test_traps_keep_out_of_a_process_that_has_the_agent(trace, tmp_path):
    traps = *EXACT, "--heap-method", "uprobes"
    with orders() as target, recording(trace, *EXACT, "-p", target.pid):
        with recording(tmp_path / "second.trc", *traps, "-p", target.pid) as second:
            tell(target, "keep")
    assert f"heap of pid {target.pid} is left out" in second.messages
    assert kept(trace) == (100, 10)


def test_python_objects_have_python_stacks(trace):
    script = """if 1:
        class Session: __slots__ = "a", "b", "c"
        held = [None] * 500
        def remember(i): held[i] = Session()
        def serve():
            for i in range(500): remember(i); Session()
        print(flush=True); input(); serve(); print(flush=True); input()"""
    with running(sys.executable, "-S", "-c", script) as target:
        target.stdout.readline()
        with recording(trace, *EXACT, "-p", target.pid):
            tell(target)
    rows = [
        row for row in report(trace, "heap")["rows"] if row["stack"][:2] == ["remember", "serve"]
    ]
    assert sum(row["live_allocs"] for row in rows) == 500


@pytest.mark.parametrize("victims", ["client", "keeper and client"])
def test_a_killed_recorder(trace, victims):
    with running(SUBJECT, "throws") as target:
        tell(target)
        code = code_of(target.pid)
        with recording(trace, "-e", "heap", "-p", target.pid, status=None) as client:
            keeper, helpers = helper_of(client, "tracer-keeper"), list(descendants(client.pid))
            if "keeper" in victims:
                os.kill(keeper, signal.SIGKILL)
            client.kill()
        wait_until(lambda: not any(map(is_alive, helpers)), "the recording's end")
        assert tell(target) == "intact"
        if "keeper" in victims:
            record(trace, "-e", "heap", "--heap-method", "agent", "-d", "10ms", "-p", target.pid)
        assert code_of(target.pid) == code
        finish(target)


def test_the_hooks_give_way_to_a_debugger(trace):
    with running(SUBJECT, "throws") as target:
        tell(target)
        code = code_of(target.pid)
        with recording(trace, "-e", "heap", "-p", target.pid) as client:
            assert code_of(target.pid) != code
            with debugged(target.pid, "malloc", lambda: code_of(target.pid) == code):
                assert tell(target) == "intact"
        assert "its allocations from then on are not recorded" in client.messages
        finish(target)


def test_what_leaks_after_a_debugger_came_is_not_taken_for_free_memory(trace):
    def leak(kib):
        goal = int(status_field(target.pid, "RssAnon")) + kib
        wait_until(lambda: int(status_field(target.pid, "RssAnon")) > goal, "the leak to grow")

    with running(workload("memory_habits"), "leak") as target:
        target.stdout.readline()
        code = code_of(target.pid)
        with recording(trace, "-e", "+heap", "-p", target.pid):
            print(file=target.stdin, flush=True)
            leak(2048)
            with debugged(target.pid, "malloc", lambda: code_of(target.pid) == code):
                leak(6144)
    growth = {row["part"]: row["growth_bytes"] for row in report(trace, "rss")["rows"]}
    assert growth["malloc"] > 3 << 20 and not growth.get("malloc free")
    assert report(trace, "info")["lost"]


def test_the_hooks_go_though_the_main_thread_has(trace):
    with running(workload("heap_cases"), "orphan", "wait") as target:
        target.stdout.readline()
        code = code_of(target.pid)
        with recording(trace, *EXACT, "-p", target.pid):
            assert tell(target) == "alone"
            wait_until(lambda: status_field(target.pid, "State")[0] == "Z", "its end")
        (other,) = set(os.listdir(f"/proc/{target.pid}/task")) - {str(target.pid)}
        assert set(code_of(other)) >= set(code)


def test_a_detached_recording_keeps_the_hooks_until_it_stops(trace, tmp_path):
    with daemon(tmp_path) as server, orders() as target:
        code = code_of(target.pid)
        record(trace, *EXACT, "--detach", "heap", "-p", target.pid, env=server.env)
        tell(target, "keep")
        tracectl("stop", "heap", env=server.env)
        wait_until(lambda: code_of(target.pid) == code, "the hooks to go")
    assert kept(trace) == (100, 10) and methods(trace) == {target.pid: AGENT}


@pytest.mark.parametrize("obstacle", ["is stopped", "is tracing it", "seccomp filter forbids"])
def test_traps_take_over_and_say_why(trace, obstacle):
    with contextlib.ExitStack() as stack:
        target = stack.enter_context(orders())
        if "stopped" in obstacle:
            target.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, target.pid, os.WSTOPPED)
        elif "tracing" in obstacle:
            need("strace")
            stack.enter_context(running("strace", "-qq", "-o/dev/null", "-p", target.pid))
            wait_until(lambda: int(status_field(target.pid, "TracerPid")), "strace")
        else:
            tell(target, "forbid socketpair")
        refusal = record(trace, *EXACT, "--heap-method", "agent", "-p", target.pid, status=1)
        with recording(trace, *EXACT, "-p", target.pid) as client:
            target.send_signal(signal.SIGCONT)
            assert tell(target, "keep") == "done"
    assert obstacle in refusal.stderr and obstacle in client.messages
    assert kept(trace) == (100, 10) and methods(trace) == {target.pid: UPROBES}


def test_a_container_with_its_own_pids_root_user_and_filter(trace, tmp_path):
    need("unshare")
    shutil.copy(workload("heap_orders_static"), tmp_path / "orders")
    tmp_path.chmod(0o755)
    jail = "unshare", "--pid", "--net", "--mount", "--kill-child", "--root", tmp_path
    with orders(*jail, "--setuid", ALICE, "/orders") as target:
        tell(target, "forbid reboot")
        with recording(trace, *EXACT, "--heap-method", "agent", "-p", target.pid):
            tell(target, "thread")
    assert kept(trace) == (100, 10)


def test_an_ordinary_user():
    with machine_with() as machine:
        os.chmod(shutil.copy(ORDERS, machine.home), 0o755)
        alice = machine.user(ALICE)
        program = machine.home / TRACECTL.name
        with orders(machine.home / ORDERS.name, **alice) as target:
            with recording(machine.trace, *EXACT, "-p", target.pid, program=program, **alice):
                tell(target, "keep")
        assert kept(machine.trace) == (100, 10) and methods(machine.trace) == {target.pid: AGENT}
