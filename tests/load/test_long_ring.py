"""Two rings, for half an hour, on a workload that keeps changing."""

import collections
import contextlib
import os
import statistics
import subprocess
import time
from pathlib import Path

from support.harness import TRACECTL, daemon, needs_root, report, running, tell, tracectl
from support.load_checks import MARK, MIB, PROGRAMS, callers_of_mark, family, holdings, marks

pytestmark = needs_root

SECONDS = int(os.environ.get("LOAD_RING_SECONDS", 1800))
ROUNDS = 60
RING = 2 * MIB
OPTIONS = ["-e", "+heap", "--heap-interval", 1, "--ring", RING]
OPTIONS += ["--stacks", "--syscalls", f"{MARK},openat,creat,write,unlink,poll,wait4"]


def check_trace(trace, ticks):
    """It has every mark from its first whole tick to the end of that one, each with its stack."""
    info = report(trace, "info")
    assert info["complete"] and info["lost"] == 0
    assert trace.stat().st_size < 1.1 * RING
    found = list(marks(trace))
    numbers = [event["number"] for event in found]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert numbers[-1] >= 2 * ticks - 1
    for event in found:
        tick, in_child = divmod(event["number"], 2)
        callers = ["main"] if in_child else [f"plugin_{tick:08}", "enter_library", "thread_main"]
        assert (callers_of_mark(event) or [])[: len(callers) + 1] == ["replace_block", *callers]
    return numbers[0]


def sample_until(deadline, server, history):
    """Means: both figures rise and fall with a sweep every ten seconds, which one look aliases."""
    looks = collections.defaultdict(list)
    while not looks or time.monotonic() < deadline:
        for pid in family(server):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                looks[pid, Path(f"/proc/{pid}/comm").read_text().strip()].append(holdings(pid))
        time.sleep(1)
    for process, found in looks.items():
        history[process].append([int(statistics.mean(column)) for column in zip(*found)])


def growth(history):
    """From the second quarter, when the rings and the caches are full, to the last."""
    quarter = ROUNDS // 4
    for (pid, name), samples in history.items():
        print(name, pid, *(f"{memory // 1024}K/{fds}" for memory, fds in samples[::2]))
        early, late = (
            [statistics.median(column) for column in zip(*part)]
            for part in (samples[quarter : 2 * quarter], samples[-quarter:])
        )
        if late[0] > early[0] + MIB / 2 or late[1] > early[1] * 1.1 + 2:
            yield name, early, late


def test_half_an_hour_in_a_ring(tmp_path):
    history = collections.defaultdict(list)
    snapshot, last = tmp_path / "snapshot.trc", tmp_path / "last.trc"
    drift = [PROGRAMS / "drift", PROGRAMS / "plugin.so", 100]
    # One takes the heap through the preload library, and the other through uprobes.
    first = [TRACECTL, "record", *OPTIONS, "-o", last, "--", *drift]
    with daemon(tmp_path) as server:
        with running(*first, env=server.env, cwd=tmp_path, stderr=subprocess.PIPE) as client:
            pid = int(client.stdout.readline())
            tracectl("record", *OPTIONS, "-p", pid, "--detach", "long", env=server.env)
            start = time.monotonic()
            for number in range(1, ROUNDS + 1):
                sample_until(start + SECONDS * number / ROUNDS, server.pid, history)
                if number % 6 == 0:
                    ticks = int(tell(client))
                    tracectl("snapshot", "long", "-o", snapshot, env=server.env)
                    oldest = check_trace(snapshot, ticks)
            messages = client.communicate()[1]
            assert client.returncode == 0, messages
    assert not list(growth(history))
    assert min(oldest, check_trace(last, ticks)) > ticks, "the rings must have gone round"
