"""tracer.conf, and the recordings that it declares."""

import contextlib
import json
import signal
import time

import pytest
from support.harness import TRACERD, daemon, needs_root, report, run, tell, tracectl, wait_until
from support.service import (
    call_numbers,
    cgroup_of_our_own,
    counted_calls,
    is_complete,
    listed,
    obedient,
)
from support.service import connect, one_line, receive, write_config

SAMPLE = """\
[daemon]
recordings_per_user = 4

[recording web]
unit = nginx
events = cpu,sched
frequency = 99
rotate_time = 1h
budget = 2G
"""
WEB = {
    "unit": "nginx",
    "events": ["cpu", "sched"],
    "frequency": 99,
    "rotate_time": 3600 * 10**9,
    "rotate_size": 64 << 20,
    "budget": 2 << 30,
}


def check(directory, text, **kwargs):
    return run(TRACERD, "--check-config", "--config", write_config(directory, text), **kwargs)


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE,
        "\ufeff" + SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r").rstrip(),
        SAMPLE.upper().replace("WEB", "web").replace("NGINX", "nginx"),
        "  " + SAMPLE.replace("\n", " \t\n\t").replace("[", "[ ").replace("]", " ]"),
        SAMPLE.replace(",", "\xa0, ").replace("2G", "2 GiB").replace("_", "-"),
        SAMPLE.replace(" = ", ' = "').replace("\n", '"\n').replace(']"', "]").replace('\n"', "\n"),
        "# Ours\n; too\n" + SAMPLE.replace("\n", " # why\n"),
    ],
    ids=["plain", "windows", "cr", "capitals", "indented", "spaced", "quoted", "comments"],
)
def test_reads_the_same_however_it_was_saved(tmp_path, text):
    name, options = check(tmp_path, text).stdout.splitlines()[1].split(": ", 1)
    assert (name, json.loads(options)) == ("web", WEB)


@pytest.mark.parametrize(
    "old, new, error",
    [
        ("99", "fast", ":7: frequency: "),
        ("99", "0", ":7: frequency: "),
        ("99", "", ":7: frequency: no value"),
        ("frequency", "frequence", ":7: frequence: unknown key"),
        ("frequency = 99", "budget = 1G", ":9: budget: set twice"),
        ("frequency = 99", "frequency 99", ":7: expected"),
        ("frequency = 99", "ring = 64M", ":4: [recording web]: a ring"),
        ("frequency = 99", "all = yes", ":4: [recording web]: give exactly one"),
        ("frequency = 99", "rotate_size = 3G", ":4: [recording web]: budget is less"),
        ("rotate_time = 1h", "period = 1000", ":4: [recording web]: choose one of frequency"),
        ("frequency = 99", "buffer = 257M", ":7: buffer: "),
        ("[daemon]\n", "[daemon] ", ":1: text follows"),
        ("2G", "2", ":9: budget: "),
        ("2G", "2G\n[recording empty]", ":10: [recording empty]: give exactly one"),
        ("2G", "2G\n[recording web]", ":10: [recording web]: this name is declared twice"),
        ("web", "../web", ":4: [recording ../web]: "),
        ("[daemon]", "[demon]", ":1: [demon]: expected"),
        ("[daemon]", "", ":2: recordings_per_user: put it under"),
        ("recordings_per_user = 4", "system_wide_group = no-such", ":2: system_wide_group: there"),
        ("nginx", "x" * 5000, ":5: longer than"),
    ],
    ids=lambda text: text[:20],
)
def test_errors_name_file_line_and_key(tmp_path, old, new, error):
    assert f"tracer.conf{error}" in one_line(check(tmp_path, SAMPLE.replace(old, new), status=1))


@pytest.mark.parametrize("spell", [str, str.upper, str.lower])
def test_events_keep_the_capitals_that_record_wants(tmp_path, spell):
    names = ["LLC-loads", "dTLB-load-misses", "L1-dcache-loads", "cycles"]
    said = check(tmp_path, SAMPLE.replace("cpu,sched", spell("+" + ",".join(names)))).stdout
    assert json.loads(said.splitlines()[1].split(": ", 1)[1])["events"][-4:] == names


def test_unreadable_files(tmp_path):
    assert "save it as UTF-8" in one_line(check(tmp_path, SAMPLE.encode("utf-16"), status=1))
    missing = run(TRACERD, "--check-config", "--config", tmp_path / "none", status=1)
    assert "No such file" in one_line(missing)


@contextlib.contextmanager
def always_on(directory, settings):
    """A daemon that records a cgroup as "always", and a target in that cgroup."""
    with cgroup_of_our_own() as cgroup, obedient() as target:
        (cgroup / "cgroup.procs").write_text(str(target.pid))
        text = f"[recording always]\ncgroup = {cgroup}\nevents = syscalls\n{settings}\n"
        config = write_config(directory, text)
        with daemon(directory, "--config", config) as server:
            server.config, server.cgroup = config, cgroup
            wait_for_state(server, "recording")
            yield server, target
            server.terminate()
            assert server.wait() == 0


def wait_for_state(server, state):
    wait_until(lambda: listed(server).get("always", {}).get("state") == state, state)


def files(directory):
    return sorted((directory / "state/always").glob("always-*.trc"))


@needs_root
def test_rotation_by_time_loses_nothing(tmp_path):
    with always_on(tmp_path, "rotate_time = 100ms") as (_, target):
        wait_until(lambda: tell(target, "calls 10") and len(files(tmp_path)) >= 4, "four files")
        made = int(tell(target, "calls 10"))
    assert all(map(is_complete, files(tmp_path)))
    numbers = [number for trace in files(tmp_path) for number in call_numbers(trace)]
    assert numbers == list(range(1, made + 1))


@needs_root
def test_each_rotated_file_tells_when_it_began(tmp_path):
    with always_on(tmp_path, "rotate_time = 300ms") as (_, target):
        wait_until(lambda: tell(target, "calls 10") and len(files(tmp_path)) >= 3, "three files")
    offset = time.time_ns() - time.monotonic_ns()
    for trace in files(tmp_path):
        info = report(trace, "info")
        facts = {row["name"]: row["value"] for row in info["rows"]}
        assert abs(int(facts["start_real_ns"]) - info["start_ns"] - offset) < 250e6


@needs_root
def test_rotation_by_size_stays_within_budget(tmp_path):
    seen = set()
    with always_on(tmp_path, "rotate_size = 32K\nbudget = 400K") as (_, target):
        kept = tmp_path / "state/always/incident.trc"
        kept.write_text("renamed to keep it")
        while len(seen) < 3 or seen == set(files(tmp_path)):
            before = files(tmp_path)[-1]
            made = int(tell(target, "calls 5000"))
            wait_until(lambda: files(tmp_path)[-1] != before, "the next file")
            seen |= set(files(tmp_path))
    assert 0 < sum(trace.stat().st_size for trace in files(tmp_path)) <= 400 << 10
    numbers = [number for trace in files(tmp_path) for number in call_numbers(trace)]
    assert numbers[0] > 1 and numbers == list(range(numbers[0], made + 1))
    assert kept.exists()


@needs_root
def test_declared_ring_through_reload_stop_and_the_cgroups_end(tmp_path, trace):
    with always_on(tmp_path, "ring = 1M") as (server, target):
        tell(target, "calls 8")
        server.send_signal(signal.SIGHUP)
        tracectl("snapshot", "always", "-o", trace, env=server.env)
        assert counted_calls(trace) == 8 and not files(tmp_path)

        tracectl("stop", "always", env=server.env)
        server.config.write_text(server.config.read_text().replace("1M", "2M"))
        server.send_signal(signal.SIGHUP)
        wait_for_state(server, "recording")
        assert listed(server)["always"]["ring"] == 2 << 20

        tell(target, "calls 5")
        tell(target, "crash")
        target.wait()
        server.cgroup.rmdir()
        wait_until(lambda: len(files(tmp_path)) == 2, "the ring to be saved")
        server.cgroup.mkdir()
        wait_for_state(server, "recording")

        server.config.write_text("")
        server.send_signal(signal.SIGHUP)
        wait_until(lambda: not listed(server), "the recording to go")
    assert [counted_calls(saved) for saved in files(tmp_path)] == [8, 5, 0]


def plant(directory, stamp, size):
    """A file as an earlier run would have left it."""
    path = directory / f"state/always/always-{stamp}Z.trc"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    return path


@needs_root
def test_renamed_file_is_kept_whatever_its_new_name(tmp_path):
    old = plant(tmp_path, "20200101T000000.000000", 100 << 10)
    names = [f"incident-{old.name}", f"always-keep{old.name[6:]}", f"{old.name}.keep"]
    for name in names:
        old.with_name(name).hardlink_to(old)
    with always_on(tmp_path, "budget = 64K") as (_, target):
        tell(target, "calls 1")
    assert not old.exists()
    assert [name for name in names if not old.with_name(name).exists()] == []


@needs_root
def test_newest_file_survives_a_clock_that_was_set_back(tmp_path):
    earlier = [plant(tmp_path, f"20991231T235959.99999{n}", 48 << 10) for n in (8, 9)]
    with always_on(tmp_path, "budget = 64K") as (_, target):
        tell(target, "calls 7")
    assert counted_calls(files(tmp_path)[-1]) == 7 and not earlier[0].exists()


@needs_root
def test_budget_holds_on_disk_for_small_files(tmp_path):
    for number in range(100):
        plant(tmp_path, f"20200101T000000.{number:06}", 300)
    with always_on(tmp_path, "budget = 64K"):
        pass
    assert 0 < sum(trace.stat().st_blocks * 512 for trace in files(tmp_path)) <= 64 << 10


@needs_root
def test_declared_ring_is_in_its_file_when_stop_is_answered(tmp_path):
    with always_on(tmp_path, "ring = 1M") as (server, _):
        for count in range(1, 6):
            with connect(server) as connection:
                connection.send(b'{"version": 1, "type": "stop", "name": "always"}')
                assert receive(connection)["type"] == "finished"
                server.send_signal(signal.SIGSTOP)
            saved = files(tmp_path)
            server.send_signal(signal.SIGCONT)
            assert len(saved) == count
            server.send_signal(signal.SIGHUP)
            wait_for_state(server, "recording")


@needs_root
def test_no_more_than_ten_thousand_files_stay(tmp_path):
    planted = [plant(tmp_path, f"20200101T000000.{number:06}", 1) for number in range(10_005)]
    with always_on(tmp_path, "budget = 1G"):
        pass
    assert files(tmp_path)[:-1] == planted[6:]
