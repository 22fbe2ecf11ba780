"""Detached recordings and the flight recorder."""

import contextlib
import os
import socket
import subprocess

import pytest
from faults.injection import Fault
from support.harness import (
    ROOT,
    TRACECTL,
    daemon,
    needs_root,
    record,
    report,
    running,
    tell,
    tracectl,
)
from support.harness import need, rows_by, run, unsanitized, wait_until, workload
from support.service import (
    call_numbers,
    connect,
    counted_calls,
    is_complete,
    listed,
    obedient,
    one_line,
)

pytestmark = needs_root


@pytest.fixture
def server(tmp_path):
    with daemon(tmp_path) as process:
        process.ctl = lambda *args, **kwargs: tracectl(*args, env=process.env, **kwargs)
        yield process


@pytest.fixture
def target():
    with obedient() as process:
        yield process


def detach(server, target, name, *args, **kwargs):
    args = ("-e", "syscalls", "-p", target.pid, "--detach", name, *args)
    return server.ctl("record", *args, **kwargs)


def test_detach_list_and_stop(server, target, trace):
    assert detach(server, target, "job", "-o", trace).stderr.startswith("Recording")
    tell(target, "calls 25")
    assert "exists" in one_line(detach(server, target, "job", "-o", trace, status=1))
    assert "no ring" in one_line(server.ctl("snapshot", "job", "-o", trace, status=1))
    assert "without -o" in one_line(server.ctl("stop", "job", "-o", trace, status=1))
    job = listed(server)["job"]
    assert (job["state"], job["output"]) == ("recording", str(trace))
    assert f"pid {target.pid}" in server.ctl("list").stdout
    assert str(trace) in server.ctl("stop", "job").stderr
    assert is_complete(trace) and counted_calls(trace) == 25
    assert listed(server) == {}
    assert "no recording is named job" in one_line(server.ctl("stop", "job", status=1))


def test_failure_stays_listed_until_it_is_seen(server, target):
    detach(server, target, "job", "-o", "/dev/full")
    wait_until(lambda: listed(server)["job"]["state"] == "failed", "the write to fail")
    assert "No space left" in server.ctl("list").stdout
    assert "No space left" in one_line(server.ctl("stop", "job", status=1))
    assert listed(server) == {}


def test_snapshots_hold_the_newest_events_up_to_the_request(server, target, trace):
    ring = 512 << 10
    detach(server, target, "ring", "--ring", ring)
    for batch in (10, *[4000] * 15):
        made = int(tell(target, f"calls {batch}"))
        server.ctl("snapshot", "ring", "-o", trace)
        if made == 10:
            assert call_numbers(trace) == list(range(1, 11))
    numbers = call_numbers(trace)
    assert numbers[0] > 1 and numbers == list(range(numbers[0], made + 1))
    assert ring / 2 < trace.stat().st_size < ring + 4096
    info = report(trace, "info")
    assert info["complete"] and info["lost"] == 0
    assert any("obedient" in row["object"] for row in report(trace, "maps")["rows"])


def test_unread_snapshot_holds_up_no_other(server, target, trace):
    detach(server, target, "ring", "--ring", "8M")
    tell(target, "calls 10000")
    argv = (TRACECTL, "snapshot", "ring", "-o", "-")
    with running(*argv, env=server.env, text=False, stderr=subprocess.DEVNULL) as piped:
        first_byte = os.read(piped.stdout.fileno(), 1)
        tell(target, "calls 1")
        server.ctl("snapshot", "ring", "-o", trace)
        assert counted_calls(trace) == 10001
        trace.write_bytes(first_byte + piped.stdout.read())
    assert is_complete(trace) and counted_calls(trace) == 10000


def test_ring_outlives_its_target_and_a_failed_save(server, target, tmp_path):
    detach(server, target, "ring", "--ring", "1M")
    tell(target, "calls 30")
    tell(target, "crash")
    wait_until(lambda: listed(server)["ring"]["state"] == "finished", "the recording to end")
    server.ctl("snapshot", "ring", "-o", tmp_path / "a.trc")
    assert "still has" in one_line(server.ctl("stop", "ring", "-o", "/dev/full", status=1))
    server.ctl("stop", "ring", "-o", tmp_path / "b.trc")
    for name in ("a.trc", "b.trc"):
        assert is_complete(tmp_path / name) and counted_calls(tmp_path / name) == 30
    assert listed(server) == {}


def test_rings_outlive_the_daemon(tmp_path, target, trace):
    def ctl(*args, **kwargs):
        return tracectl(*args, env=server.env, **kwargs)

    @contextlib.contextmanager
    def started():
        with daemon(tmp_path) as process:
            process.ctl = ctl
            yield process
            process.terminate()
            assert process.wait() == 0

    longest = "e" * 32
    with started() as server, obedient() as crashing:
        detach(server, target, "live", "--ring", "1M")
        detach(server, crashing, longest, "--ring", "1M")
        tell(target, "calls 30")
        tell(crashing, "calls 20")
        tell(crashing, "crash")
        wait_until(lambda: listed(server)[longest]["state"] == "finished", "the recording to end")
    with started() as server:
        assert listed(server)["live.old"]["reason"] == "tracerd was stopped"
        assert "its ring is live.old" in one_line(ctl("snapshot", "live", "-o", trace, status=1))
        ctl("snapshot", "live.old", "-o", trace)
        assert is_complete(trace) and counted_calls(trace) == 30
        detach(server, target, "live", "--ring", "1M")
        tell(target, "calls 5")
    with started() as server:
        for name, calls in (("live.old", 5), (f"{longest}.old", 20)):
            ctl("stop", name, "-o", trace)
            assert is_complete(trace) and counted_calls(trace) == calls
        assert listed(server) == {}
    assert not list((tmp_path / "state").glob("*/*"))


def test_client_cannot_change_the_ring_that_the_daemon_keeps(server, target, trace):
    detach(server, target, "ring", "--ring", "1M")
    tell(target, "calls 30")
    with connect(server) as connection:
        connection.send(b'{"version": 1, "type": "stop", "name": "ring", "keep": true}')
        (fd,) = socket.recv_fds(connection, 1 << 16, 1)[1]
    with open(fd, "wb", buffering=0) as kept:
        for change, argument in ((kept.truncate, 0), (kept.truncate, 1 << 30), (kept.write, b"x")):
            with pytest.raises(PermissionError):
                change(argument)
    server.ctl("stop", "ring", "-o", trace)
    assert counted_calls(trace) == 30


def test_completion_offers_names_and_not_the_notes_below_them(server, target):
    detach(server, target, "ring", "--ring", "1M")
    tell(target, "crash")
    wait_until(lambda: listed(server)["ring"]["reason"], "the recording to end")
    script = """
        _init_completion() { words=(tracectl stop ""); cword=2 cur= prev=stop; }
        . "$1"; _tracectl "$2"; printf '%s,' "${COMPREPLY[@]}"
    """
    argv = ("bash", "-O", "extglob", "-c", script, "-", ROOT / "packaging/completion/tracectl.bash")
    assert run(*argv, TRACECTL, env=server.env).stdout == "ring,"


def test_stop_saves_a_live_ring(server, target, trace):
    detach(server, target, "ring", "--ring", "1M")
    tell(target, "calls 30")
    server.ctl("stop", "ring", "-o", trace)
    assert counted_calls(trace) == 30 and listed(server) == {}


def test_ring_keeps_the_attachments_of_evicted_segments(trace):
    """The names of a program's variables are stored once, when it first runs."""
    need("valgrind")
    record(trace, "-e", "insn", "--ring", "64K", "--", workload("insn_subject"), "noise", "counted")
    assert "_start" not in rows_by("function", trace, "insn")
    # The last 1,000 are always kept. Whether any before them are depends on where a segment ended.
    assert rows_by("data", trace, "memory")["counted_global"]["writes"] >= 1000


def test_attached_ring_is_written_at_the_end(trace):
    args = ("-e", "syscalls", "--ring", "256K", "--buffer", "16M", "--", workload("obedient"))
    record(trace, *args, input="calls 40000\n")
    numbers = call_numbers(trace)
    assert numbers[0] > 1 and numbers == list(range(numbers[0], 40001))
    assert is_complete(trace) and trace.stat().st_size < (256 + 4) << 10


@pytest.mark.parametrize("shift", ["", "x"])
def test_a_long_path_is_cut_between_characters(server, target, tmp_path, shift):
    (directory := tmp_path / (shift + 110 * "ж")).mkdir()
    detach(server, target, "job", "-o", directory / "trace.trc")
    assert "жж" in (shown := listed(server)["job"]["output"]) and "?" not in shown


@unsanitized("the injector brings its own allocator")
def test_a_client_that_fails_leaves_no_recording_behind(server, target, trace, tmp_path):
    """Each of its writes fails in turn; one of them gives the file its name."""
    argv = [TRACECTL, "record", "-e", "syscalls", "-p", target.pid, "--detach", "job", "-o", trace]
    errors = ""
    for nth in range(1, 6):
        command = Fault("client", "write", nth=nth).command(tmp_path)
        done = run(*command, *argv, env=server.env, status=None)
        errors += done.stderr
        if not done.returncode:
            server.ctl("stop", "job")
        assert not listed(server), done.stderr
    assert "cannot rename" in errors
