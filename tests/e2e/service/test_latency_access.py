"""Waits, calls and triggers for an ordinary user: no stranger and no kernel address shows."""

import contextlib
import os
import shutil
import signal
import subprocess
import time

import pytest
from support import spec_reader
from support.harness import (
    dump,
    need,
    needs_root,
    record,
    report,
    rows_by,
    run,
    running,
    tell,
    wait_until,
    workload,
)
from support.outside import hog, holder, last_cpu, locker, waits_for_lock
from support.service import ALICE, BOB, machine_with, proc_text

pytestmark = needs_root
KERNEL_ADDRESSES = range(0xFFFF800000000000, 0xFFFFFFFFFF000000)
FRAMES_CHUNK = 2


@pytest.fixture(scope="module")
def machine():
    with machine_with() as made:
        for name in ("blocking", "call_shapes"):
            os.chmod(shutil.copy(workload(name), made.home), 0o755)
        yield made


@contextlib.contextmanager
def alice_recording(machine, *args):
    argv = [machine.home / "tracectl", "record", *args]
    with running(*argv, stderr=subprocess.PIPE, **machine.user(ALICE)) as client:
        assert any(line.startswith("Recording") for line in client.stderr)
        yield
        client.send_signal(signal.SIGINT)
        assert client.wait() == 0


def await_read(pid):
    wait_until(lambda: proc_text(pid, "syscall").startswith("0 "), "a read that blocks")


def frame_numbers(payload):
    for _ in payload.ids():
        payload.sized()
    for _ in payload.ids():
        payload.sized(), payload.sized()
    for _ in payload.ids():
        yield from (payload.varint() for _ in range(5))
        payload.sized()
        yield from (payload.varint() for _ in range(3 * payload.varint()))


def has_kernel_address(trace):
    """Looks in the file itself, since the views print names."""
    need("zstd")
    events = [e for e in spec_reader.events(trace) if e["kind"] in ("wait", "wakeup", "call")]
    numbers = [value for event in events for value in event.values() if isinstance(value, int)]
    for type_, _, _, payload in spec_reader.chunks(trace.read_bytes()):
        numbers += frame_numbers(payload) if type_ == FRAMES_CHUNK else []
    return any(number in KERNEL_ADDRESSES for number in numbers)


def test_roots_trace_has_the_kernel_addresses_that_a_users_must_lack(trace):
    record(trace, "--", "sleep", 0.05)
    assert has_kernel_address(trace)


def test_a_user_gets_the_chain_of_their_own_threads(machine):
    done = machine.ctl(ALICE, "record", "--", "./blocking", "chain")
    tids = {role: int(number) for role, number in map(str.split, done.stdout.splitlines())}
    last = next(row for row in report(machine.trace, "waits")["rows"] if row["tid"] == tids["last"])
    assert (last["futex"], last["cause_tid"]) == ("second_lock", tids["main"])
    assert "futex" in last["stack"][0] and "holds_lock" in last["cause_stack"]
    assert not has_kernel_address(machine.trace)


@pytest.mark.parametrize("uid", [0, BOB, ALICE])
def test_a_waker_that_is_no_target_has_no_stack_and_a_stranger_no_name(machine, uid):
    with machine.target(ALICE) as target:
        with alice_recording(machine, "-p", target.pid, "--wait-threshold", "1us"):
            await_read(target.pid)
            subprocess.run(["echo", "ids"], stdout=target.stdin, check=True, **machine.user(uid))
            target.stdout.readline()
    rows = report(machine.trace, "waits")["rows"]
    (row,) = [row for row in rows if row["syscall"] == "read" and not row["unfinished"]]
    assert row["waker"] == ("echo" if uid == ALICE else "[other]")
    assert bool(row["waker_tid"]) == bool(row["cause_tid"]) == (uid == ALICE)
    assert "serve" in row["stack"] and not row["waker_stack"] and not row["cause_stack"]
    assert ("echo" in str(dump(machine.trace))) == (uid == ALICE)
    assert not has_kernel_address(machine.trace)


@pytest.mark.parametrize("uid", [BOB, ALICE])
def test_a_stranger_has_no_name_as_a_rival_or_a_holder(machine, uid):
    path, cpu = machine.home / f"lock-{uid}", last_cpu()
    path.touch()
    path.chmod(0o666)
    with holder(path, "flock", **machine.user(uid)) as owner:
        with locker(path, "flock", **machine.user(ALICE)) as waiter:
            wait_until(lambda: waits_for_lock(waiter.pid), "the wait")
            with hog(cpu, "md5sum", **machine.user(ALICE)) as busy:
                with alice_recording(machine, "-p", waiter.pid, "-p", busy.pid):
                    with hog(cpu, "sha1sum", **machine.user(uid)) as rival:
                        time.sleep(0.2)
    rows = report(machine.trace, "waits", "--by", "reason")["rows"]
    lock, wait = (next(r for r in rows if r["reason"] == reason) for reason in ("flock", "cpu"))
    if uid == ALICE:
        assert lock["by_pid"] == owner.pid and rival.pid in [row["by_pid"] for row in rows]
    else:
        assert [(row["by"], row["by_pid"]) for row in (lock, wait)] == 2 * [("[other]", None)]
        assert "sha1sum" not in str(dump(machine.trace))
        assert {e["holder_pid"] for e in dump(machine.trace, "--kind", "file_lock")} == {0}


def test_a_target_that_was_dropped_is_a_stranger_as_a_waker(machine):
    with machine.target(ALICE) as reader:
        with running(
            machine.home / "obedient", stdout=reader.stdin, **machine.user(ALICE)
        ) as hider:
            with alice_recording(machine, "-p", reader.pid, "-p", hider.pid):
                await_read(reader.pid)
                print("hide", file=hider.stdin, flush=True)
                reader.stdout.readline()
    wakeups = dump(machine.trace, "--kind", "wakeup", "--tid", reader.pid)
    assert wakeups and not any(event.get("waker_tid") for event in wakeups)


def test_a_users_calls_and_triggers_leave_a_stranger_alone(machine):
    serve = [machine.home / "call_shapes", "serve"]
    options = ["--call", "outer_sum", "--stacks", "--trigger", "handle_request>1ms"]
    with running(*serve, **machine.user(ALICE)) as target:
        target.stdout.readline()
        with alice_recording(machine, "-p", target.pid, *options):
            with running(*serve, **machine.user(BOB)) as stranger:
                stranger.stdout.readline()
                assert tell(stranger, "plain") == tell(target, "plain")
                assert tell(stranger, "5") == tell(target, "5")
                assert "[uprobes]" not in proc_text(stranger.pid, "maps")
    (snapshot,) = machine.home.glob("trace.trigger-*.trc")
    assert (snapshot.stat().st_uid, snapshot.stat().st_mode & 0o077) == (ALICE, 0)
    calls = rows_by("function", snapshot, "calls")
    assert (calls["outer_sum"]["calls"], calls["handle_request"]["calls"]) == (100, 1)
    assert stranger.pid not in {event.get("pid") for event in dump(snapshot)}
    assert not has_kernel_address(snapshot)


def test_a_users_child_is_born_with_its_probes(machine):
    done = machine.ctl(ALICE, "record", "--call", "outer_sum", "--", "./call_shapes", "family")
    assert "not counted" not in done.stderr
    assert rows_by("function", machine.trace, "calls")["outer_sum"]["calls"] == 300


@pytest.mark.parametrize("owner, debug_owner", [(0, 0), (ALICE, ALICE), (0, ALICE)])
def test_a_user_cannot_supply_the_symbols_of_anothers_program(machine, owner, debug_owner):
    program = shutil.copy(workload("call_shapes"), machine.home / f"bare-{owner}-{debug_owner}")
    debug = f"{program}.debug"
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    for path, uid in ((program, owner), (debug, debug_owner)):
        os.chown(path, uid, uid)
        os.chmod(path, 0o755)
    argv = ["record", "--call", "outer_sum", "--", program, "plain"]
    messages = machine.ctl(ALICE, *argv, status=None).stderr
    refused = owner != debug_owner
    assert ("ignores the debug file" in messages) == ("no function matches" in messages) == refused
    assert refused or rows_by("function", machine.trace, "calls")["outer_sum"]["calls"] == 100
