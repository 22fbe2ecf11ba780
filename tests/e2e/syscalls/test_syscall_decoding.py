"""What dump shows of syscalls, against strace's view of the same run and a known workload."""

import os
import re
import subprocess

import pytest
from support.harness import (
    TRACECTL,
    dump,
    need,
    needs_root,
    record,
    report,
    rows_by,
    running,
    tell,
    tracectl,
    wait_until,
    workload,
)

pytestmark = needs_root
STRACE_LINE = re.compile(r"(\w+)\((.*)\) += (\?|-1 \w+|0x[0-9a-f]+|\d+)(<.*>$)?")
# Both print these with the same words; other calls differ in how much of a structure they show.
SAME_TEXT = {"openat", "close", "access", "mmap", "mprotect", "munmap", "lseek", "brk", "dup2"}
SAME_TEXT |= {"unlink", "unlinkat", "mkdir", "rename", "renameat2", "fsync", "fdatasync", "kill"}


def canonical(text):
    """Without the order of flags, the number base, or the details of AT_FDCWD and sockets."""
    text = re.sub(r"AT_FDCWD<[^>]*>", "AT_FDCWD", text)
    text = re.sub(r"<(UNIX|socket):\[(\d+)[^>]*>", r"<socket \2>", text)
    text = re.sub(r"0x[0-9a-f]+", lambda number: str(int(number[0], 16)), text)
    return re.sub(r"\w+(\|\w+)+", lambda flags: "|".join(sorted(flags[0].split("|"))), text)


@pytest.mark.parametrize(
    "command",
    [
        ["ls", "-l", "/usr/share/doc/strace", "/nowhere"],
        ["sqlite3", "test.db", "create table t(x); insert into t values (1); select * from t"],
        ["cp", "-r", "/usr/share/doc/strace", "copy"],
    ],
    ids=lambda command: command[0],
)
def test_a_real_program_reads_as_it_does_in_strace(trace, tmp_path, command):
    need("strace", command[0])
    strace = ["strace", "-qq", "-y", "-ff", "-e", "signal=none", "-o", "strace"]
    record(trace, "-e", "syscalls", "--", *strace, *command, cwd=tmp_path, status=None)
    (log,) = tmp_path.glob("strace.*")
    theirs = [STRACE_LINE.match(line) for line in log.read_text().splitlines()]
    ours = dump(trace, "--kind", "syscall", "--pid", log.suffix[1:])
    ours = ours[[call["name"] for call in ours].index("execve") :]
    assert len(theirs) > 50 and [call["name"] for call in ours] == [line[1] for line in theirs]
    for call, line in zip(ours, theirs):
        mine = STRACE_LINE.match(call["text"])
        if line[1] != "fcntl":  # strace shows flags that it returns in hexadecimal.
            assert mine[3] == line[3], call
        if call.get("path"):
            assert f'"{call["path"]}"' in line[2]
        if line[1] in SAME_TEXT:
            assert canonical(mine[2]) == canonical(line[2]) and mine[4] == line[4]


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    directory = tmp_path_factory.mktemp("awkward")
    trace = directory / "trace.trc"
    done = record(trace, "--data=8", "--stacks", "--", workload("syscall_arguments"), cwd=directory)
    return trace, directory, int(done.stdout)


def test_paths_are_whole_wherever_they_lie(awkward):
    trace, _, _ = awkward
    paths = [call["path"] for call in dump(trace, "--kind", "syscall") if call["name"] == "access"]
    long = ("l" * 99 + "/") * 40
    expected = ["on-an-untouched-page", "at-the-edge", "across-two-pages", long, ""]
    assert paths[-6:] == [*expected, 'quote"\n\x1b[31m']
    assert "\x1b" not in tracectl("dump", "-i", trace).stdout


def test_arguments_are_decoded(awkward):
    trace, here, port = awkward
    text = tracectl("dump", "-i", trace, "--kind", "syscall").stdout
    for expected in [
        f'openat(AT_FDCWD, "names", O_RDWR|O_CREAT|O_TRUNC, 0640) = 3<{here}/names>',
        'rename("names", "renamed") = 0',
        f'write(3<{here}/renamed>, "x", 1) = 1',
        f'write(50<{here}/bytes>, "secret w"..., 1000) = 1000',
        f'writev(3<{here}/bytes>, "vector", 1) = 6',
        f"close(50<{here}/bytes>) = 0",
        "F_OK) = -1 EFAULT (Bad address)",
        "socket(AF_UNIX, SOCK_STREAM|SOCK_CLOEXEC, 0) = ",
        '{sa_family=AF_UNIX, sun_path="socket"}, 110) = 0',
        f'->127.0.0.1:{port}]>, {{sa_family=AF_INET, addr="127.0.0.1", port={port}}}, 16) = 0',
        f'->127.0.0.1:{port}]>, "hello", 5, MSG_NOSIGNAL, NULL, 0) = 5',
        ',socket]>, "hello", 5',
        "FUTEX_WAIT_PRIVATE, 0, {tv_sec=0, tv_nsec=50000000}) = -1 ETIMEDOUT",
        "wait4(-1, [exited 7], 0, NULL) = ",
        "syscall_999(0x1, 0x2, 0x3, 0x4, 0x5, 0x6) = -1 ENOSYS",
    ]:
        assert expected in text


def test_dump_filters_and_stacks(awkward):
    trace, _, _ = awkward
    calls = dump(trace, "--kind", "syscall")
    assert dump(trace, "--failed") == [call for call in calls if (call["ret"] or 0) < 0]
    slow = dump(trace, "--slower-than", "49ms")
    assert slow == [call for call in calls if call["duration_ns"] >= 49e6]
    assert "futex" in [call["name"] for call in slow]
    (read,) = [call for call in calls if call["name"] == "pread64" and call["ret"] == 300]
    assert "copies_bytes" in read["stack"] and bytes.fromhex(read["data"]) == b"secret w"
    assert "copies_bytes" in tracectl("dump", "-i", trace, "--stacks").stdout
    assert "copies_bytes" not in tracectl("dump", "-i", trace, "--kind", "syscall").stdout


def test_time_and_bytes_by_file(awkward):
    trace, here, port = awkward
    rows = rows_by("file", trace, "syscalls", "--by", "file")
    row = rows[f"{here}/bytes"]
    assert (row["written_bytes"], row["read_bytes"], row["calls"]) == (7006, 300, 13)
    assert row["written_bytes"] == (here / "bytes").stat().st_size
    (socket,) = [row for name, row in rows.items() if name.endswith(f"->127.0.0.1:{port}]")]
    assert socket["written_bytes"] == 5


def test_data_and_stacks_are_kept_only_on_request(trace, tmp_path):
    record(trace, "--", workload("syscall_arguments"), cwd=tmp_path)
    assert not any("data" in call or "stack" in call for call in dump(trace, "--kind", "syscall"))
    assert "record with --stacks" in tracectl("dump", "-i", trace, "--stacks").stderr


@pytest.mark.parametrize(
    "choice, names",
    [
        ("write,rename", {"write", "rename"}),
        ("%network,!get*,!socket", {"bind", "listen", "connect", "accept4", "sendto"}),
    ],
)
def test_only_the_chosen_syscalls_are_recorded(trace, tmp_path, choice, names):
    record(trace, "--syscalls", choice, "--", workload("syscall_arguments"), cwd=tmp_path)
    assert set(rows_by("name", trace, "syscalls")) == names
    assert report(trace, "maps")["rows"]


def test_a_misspelt_syscall_is_refused(trace):
    assert "'openat'" in record(trace, "--syscalls", "opneat", "--", "true", status=2).stderr
    assert "%network" in record(trace, "--syscalls", "%net", "--", "true", status=2).stderr


def test_a_call_that_hangs_has_its_path(trace, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with running("cat", tmp_path / "fifo") as target:
        wait_until(lambda: "partner" in open(f"/proc/{target.pid}/stack").read(), "the open")
        record(trace, "-p", target.pid, "-d", "50ms")
    (call,) = dump(trace, "--kind", "syscall")
    assert (call["name"], call["path"], call["ret"]) == ("openat", str(tmp_path / "fifo"), None)


def test_a_recording_streams_into_dump():
    with running("cat") as target:
        assert tell(target, "first") == "first"
        argv = [TRACECTL, "record", "-p", target.pid, "--data", "-o", "-"]
        with running(*argv, stderr=subprocess.PIPE) as client:
            assert client.stderr.readline().startswith("Recording")
            with running(TRACECTL, "dump", "-i", "-", stdin=client.stdout) as viewer:
                tell(target, "live")
                assert any(
                    "write(1<pipe:[" in line and '"live\\n"' in line for line in viewer.stdout
                )
                assert client.poll() is None
