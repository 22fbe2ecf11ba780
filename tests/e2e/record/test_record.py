"""`tracectl record` as a command: targets, output, signals, exit status and failures."""

import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support.harness import (
    TRACECTL,
    daemon,
    need,
    needs_root,
    record,
    recording,
    run,
    running,
    tell,
    tracectl,
    wait_until,
    workload,
)
from support.service import (
    call_numbers,
    cgroup_of_our_own,
    counted_calls,
    descendants,
    is_alive,
    is_complete,
    obedient,
    one_line,
    proc_text,
)

pytestmark = needs_root
LIGHT = ("-e", "syscalls")


@pytest.mark.parametrize(
    "args, cause",
    [
        ((), "say what to record"),
        (("--",), "no command"),
        (("true",), "goes after --"),
        (("-p", 99999999, "--", "true"), "choose one"),
        (("-F", 0, "--", "true"), "--frequency"),
        (("-F", 9, "-c", 9, "--", "true"), "--frequency and --period"),
        (("--ring", 64, "--", "true"), "at least 64K"),
        (("--detach", "../x", "--", "true"), "name is"),
        (("-p", "99999000-99999999"), "limit is 200"),
    ],
)
def test_bad_usage(trace, args, cause):
    assert cause in one_line(record(trace, *args, status=2))


@pytest.mark.parametrize(
    "args, cause",
    [
        (("-p", 99999999), "no such process: 99999999"),
        (("-t", 99999999), "no such thread"),
        (("--unit", "tracer-test-none"), "no unit tracer-test-none"),
        (("--cgroup", "/tracer-test-none"), "no cgroup"),
        (("--", "tracer-test-none"), "command not found"),
        (("-e", "nonsense", "--", "echo", "ran"), "nonsense"),
        (("-e", "shed", "--", "echo", "ran"), "did you mean 'sched'"),
        (("--detach", "x", "--", "echo", "ran"), "systemctl start tracer"),
        (("--ring", "900000G", "--", "echo", "ran"), "more than the machine"),
    ],
)
def test_failed_start_leaves_the_files_as_they_were(trace, args, cause):
    trace.write_text("precious")
    assert cause in one_line(record(trace, *args, status=1))
    assert [path.read_text() for path in trace.parent.iterdir()] == ["precious"]


def test_output_that_cannot_be_written(tmp_path):
    for path in (tmp_path, tmp_path / "missing/trace.trc"):
        assert "choose another with -o" in one_line(record(path, "--", "true", status=1))


def test_command_keeps_its_streams_and_status_and_the_old_file_stays(tmp_path):
    trace = tmp_path / "trace.trc"
    trace.write_text("earlier")
    script = "cat; ls /proc/$$/fd; grep SigBlk /proc/self/status; exit 7"
    env = {**os.environ, "SUDO_UID": "61001", "SUDO_GID": "61002"}
    args = ("record", *LIGHT, "--", "sh", "-c", script, b"\xff".decode(errors="surrogateescape"))
    done = tracectl(*args, input="typed\n", status=7, cwd=tmp_path, env=env)
    assert done.stdout.split() == ["typed", "0", "1", "2", "SigBlk:", "0" * 16]
    assert done.stderr.startswith("Recording") and done.stderr.endswith("tracectl report\n")
    assert (tmp_path / "trace.trc.old").read_text() == "earlier"
    stat = trace.stat()
    assert (stat.st_mode & 0o777, stat.st_uid, stat.st_gid) == (0o600, 61001, 61002)
    assert is_complete(trace)


def test_signal_goes_to_the_command(trace):
    with recording(trace, *LIGHT, "--", workload("obedient"), status=143) as client:
        assert tell(client, "calls 5") == "5"
        client.terminate()
        client.wait()
    assert is_complete(trace) and counted_calls(trace) == 5


def test_command_outlives_the_duration(trace):
    with recording(trace, *LIGHT, "-d", "50ms", "--", workload("obedient")) as client:
        assert client.stderr.readline().startswith("Wrote")
        assert tell(client, "calls 5") == "5"
        client.stdin.close()
        client.wait()
    assert is_complete(trace) and counted_calls(trace) == 0


def test_trace_on_stdout_is_not_mixed_with_the_commands_output(trace):
    done = record("-", *LIGHT, "--", workload("obedient"), input=b"calls 321\n", text=False)
    trace.write_bytes(done.stdout)
    assert b"321\n" in done.stderr
    assert is_complete(trace) and counted_calls(trace) == 321


def test_thread_target_and_the_hint(trace):
    with obedient() as target:
        thread = tell(target, "thread")
        assert f"use -p {target.pid}" in one_line(record(trace, "-p", thread, status=1))
        with recording(trace, *LIGHT, "-t", thread):
            tell(target, "calls 3")
            tell(target, "thread")
    assert call_numbers(trace) == [1, 2, 3]


@pytest.mark.parametrize("name", ["php8.2-fpm", "php8.2-fpm.service"])
def test_unit_is_found_in_its_slice(trace, name):
    # The client sees a cgroup of the test's as the whole hierarchy, laid out as systemd does.
    view = ("unshare", "--mount", "sh", "-c", 'mount --bind "$0" /sys/fs/cgroup && exec "$@"')
    with cgroup_of_our_own() as root, obedient() as target, obedient() as bystander:
        if run(*view, root, "true", status=None).returncode:
            pytest.skip("cannot make a mount namespace")
        for unit, process in (("php8.2-fpm", target), ("other", bystander)):
            cgroup = root / f"system.slice/system-web.slice/{unit}.service"
            cgroup.mkdir(parents=True)
            (cgroup / "cgroup.procs").write_text(str(process.pid))
        argv = (*view, root, TRACECTL, "record", *LIGHT, "--unit", name, "-o", trace)
        with running(*argv, stderr=subprocess.PIPE) as client:
            assert client.stderr.readline().startswith(f"Recording unit {name}")
            tell(target, "calls 12")
            tell(bystander, "calls 500")
            client.terminate()
            assert client.wait() == 0
    assert counted_calls(trace) == 12


def test_terminal_shows_a_live_line_and_ctrl_c_finishes(trace):
    screen, terminal = pty.openpty()
    with obedient() as target:
        argv = ["setsid", "-c", TRACECTL, "record", *LIGHT, "-o", trace, "-p", target.pid]
        env = {**os.environ, "TERM": "xterm"}
        with running(*argv, stdin=terminal, stdout=terminal, stderr=terminal, env=env) as client:
            os.close(terminal)
            shown = b""
            while not re.search(rb"\r\x1b\[K.* events, .* lost", shown):
                shown += os.read(screen, 4096)
            os.write(screen, b"\x03")
            assert client.wait() == 0
    os.close(screen)
    assert is_complete(trace)


def bpf_programs(pids):
    infos = [
        proc_text(pid, f"fdinfo/{fd}") for pid in pids for fd in os.listdir(f"/proc/{pid}/fdinfo")
    ]
    return set(re.findall(r"^prog_id:\s+(\d+)", "".join(infos), re.MULTILINE))


@pytest.mark.parametrize("victim", ["client", "daemon", "collector"])
def test_sigkill_leaves_the_target_running_and_nothing_attached(tmp_path, trace, victim):
    need("bpftool")
    with daemon(tmp_path) as server, obedient() as target:
        status = -signal.SIGKILL if victim == "client" else 1
        with recording(trace, *LIGHT, "-p", target.pid, env=server.env, status=status) as client:
            tell(target, "calls 100")
            wait_until(lambda: counted_calls(trace) == 100, "the calls to reach the file")
            workers = descendants(server.pid)
            programs = bpf_programs(workers[:1])
            pids = {"client": client.pid, "daemon": server.pid, "collector": workers[0]}
            os.kill(pids[victim], signal.SIGKILL)
            client.wait()
        assert victim == "client" or "unfinished" in client.messages
        wait_until(lambda: not any(map(is_alive, workers)), "the recording's processes to end")
        assert programs
        for program in programs:
            show = ("bpftool", "prog", "show", "id", program)
            wait_until(lambda: run(*show, status=None).returncode, "a BPF program to go")
        assert tell(target, "calls 1") == "101"
    assert counted_calls(trace) == 100 and not is_complete(trace)


def test_private_daemon_goes_with_a_killed_client(trace):
    with obedient() as target:
        with recording(trace, *LIGHT, "-p", target.pid, status=-signal.SIGKILL) as client:
            helpers = descendants(client.pid)
            client.kill()
        assert len(helpers) >= 3
        wait_until(lambda: not any(map(is_alive, helpers)), "the private daemon to end")


def test_closed_pipe_ends_the_recording():
    with obedient() as target:
        with recording("-", *LIGHT, "-p", target.pid, status=1) as client:
            client.stdout.close()
            wait_until(lambda: tell(target, "calls 9") and client.poll(), "the write to fail")
        assert "Broken pipe" in client.messages
        assert tell(target, "ids") == f"{target.pid} 0"


def test_full_disk_ends_the_recording_and_the_file_reads(tmp_path):
    mount = 'mount -t tmpfs -o size=64k none "$0" && exec "$1"'
    argv = ("unshare", "--mount", "sh", "-c", mount, tmp_path, workload("obedient"))
    if run(*argv, status=None).returncode:
        pytest.skip("cannot mount a small file system")
    with running(*argv) as target:
        tell(target, "ids")
        trace = Path(f"/proc/{target.pid}/root{tmp_path}/trace.trc")
        with recording(trace, *LIGHT, "-p", target.pid, status=1) as client:
            tell(target, "calls 100")
            wait_until(lambda: counted_calls(trace) == 100, "the calls to reach the file")
            tell(target, "calls 10000")
            client.wait()
        assert "No space left" in client.messages and "holds the first" in client.messages
        assert tell(target, "calls 1") == "10101"
        assert counted_calls(trace) >= 100 and not is_complete(trace)

        empty = trace.with_name("empty.trc")
        run("cp", "/dev/zero", trace.with_name("filler"), status=1)
        messages = record(empty, *LIGHT, "-p", target.pid, "-d", "100ms", status=1).stderr
        assert empty.stat().st_size == 0 and "holds no events" in messages
