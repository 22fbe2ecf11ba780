"""The events of causes outside the process, against the kernel's accounts and the programs' own."""

import os
import socket
import sys
import time

import pytest
from support.corpus import favour
from support.harness import (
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
    wait_until_asleep,
)
from support.load_checks import lost
from support.outside import (
    full_listener,
    hog,
    holder,
    last_cpu,
    locker,
    need_disk,
    pin,
    waits_for_lock,
    write_cold,
)
from support.service import cgroup_of_our_own, proc_text

pytestmark = needs_root
CPU_WAIT_LEAST_NS = 500_000
NAMES = {"flock": "flock", "posix": "POSIX lock", "ofd": "OFD lock"}


def python(code, *args):
    return running(sys.executable, "-uSc", code, *args)


def reasons(trace, reason, *args):
    rows = report(trace, "waits", "--by", "reason", *args)["rows"]
    return [row for row in rows if row["reason"] == reason]


def run_delay(pid):
    return int(proc_text(pid, "schedstat").split()[1])


SPINNER = """
import time
while input():
    end = time.monotonic() + 0.5
    while time.monotonic() < end:
        pass
    print()
"""


def test_waits_for_a_cpu_add_up_to_the_kernels_and_name_the_rival(trace):
    with python(SPINNER) as target:
        pin(target.pid, cpu := last_cpu())
        favour(target.pid)
        tell(target)
        with recording(trace, "-p", target.pid), hog(cpu) as rival:
            before = run_delay(target.pid)
            tell(target)
            delay = run_delay(target.pid) - before
    rows = reasons(trace, "cpu")
    assert delay > 100e6
    assert sum(row["total_ns"] for row in rows) == pytest.approx(delay, rel=0.1)
    assert (rows[0]["by"], rows[0]["by_pid"]) == ("sha256sum", rival.pid)
    assert rows[0]["limit"].startswith(f"CPU {cpu} of ")
    halves = reasons(trace, "cpu", "--to", "300ms") + reasons(trace, "cpu", "--from", "300ms")
    assert sum(row["total_ns"] for row in halves) == sum(row["total_ns"] for row in rows)


def test_the_first_wait_for_a_cpu_of_a_thread_that_slept_at_the_attach(trace):
    """With the batch policy, the later of the two does not preempt the earlier."""
    with python(SPINNER) as one, python(SPINNER) as other:
        for process in one, other:
            pin(process.pid, last_cpu())
            os.sched_setscheduler(process.pid, os.SCHED_BATCH, os.sched_param(0))
        wait_until_asleep(one.pid, other.pid)
        with recording(trace, "-p", f"{one.pid},{other.pid}"):
            print("go", file=one.stdin, flush=True)
            tell(other)
    for process in one, other:
        events = dump(trace, "--kind", "wakeup,cpu_wait,switch_in", "--tid", process.pid)
        woken, following = events[:2]
        if following["time_ns"] - woken["time_ns"] >= CPU_WAIT_LEAST_NS:
            assert following.get("duration_ns") == following["time_ns"] - woken["time_ns"]
            return
    pytest.skip("both got the CPU at once")


@pytest.mark.parametrize("kind", NAMES)
@pytest.mark.parametrize("since", ["before", "after"])
def test_a_locks_holder_is_the_one_in_the_way(trace, tmp_path, kind, since):
    path = tmp_path / "file"
    # A reader of the same range is in nobody's way; flock() knows nothing of the other kinds.
    bystander = holder(path, "posix", "sh", 10, 5)
    with bystander, holder(path, kind, "ex", 15, 5) as culprit:
        if since == "before":
            with locker(path, kind, "sh", 10, 10) as waiter:
                wait_until(lambda: waits_for_lock(waiter.pid), "the wait")
                with recording(trace, "-p", waiter.pid):
                    time.sleep(0.1)
        else:
            code = "import os, sys; input(); os.execv(sys.argv[1], sys.argv[1:])"
            with locker(path, kind, "sh", 10, 10, prefix=[sys.executable, "-Sc", code]) as waiter:
                with recording(trace, "-p", waiter.pid):
                    print(file=waiter.stdin, flush=True)
                    wait_until(lambda: waits_for_lock(waiter.pid), "the wait")
                    time.sleep(0.1)
                    culprit.stdin.close()
                    waiter.stdout.readline()
    (row,) = reasons(trace, NAMES[kind])
    assert (row["on"], row["by_pid"], row["pid"]) == (str(path), culprit.pid, waiter.pid)
    assert row["total_ns"] >= 100e6
    (wait,) = [row for row in report(trace, "waits")["rows"] if row["holder"]]
    assert (wait["reason"], wait["holder_pid"]) == (NAMES[kind], culprit.pid)
    assert wait["total_ns"] == row["total_ns"]


RELEASER = """
import fcntl, os, time
def hand_over(file):
    while " -> " not in "".join(line for line in open("/proc/locks") if f" {child} " in line):
        time.sleep(0.01)
    time.sleep(0.3)
    fcntl.flock(file, fcntl.LOCK_UN)
file = open("lock", "w")
fcntl.flock(file, fcntl.LOCK_EX)
if child := os.fork():
    hand_over(file)
    os.wait()
else:
    fcntl.flock(open("lock"), fcntl.LOCK_EX)
"""


def test_a_holder_that_is_recorded_has_its_code(trace, tmp_path):
    record(trace, "--", sys.executable, "-Sc", RELEASER, cwd=tmp_path)
    (row,) = reasons(trace, "flock")
    assert "hand_over" in row["by_stack"] and "hand_over" not in row["stack"]
    (finding,) = [f for f in report(trace, "summary")["findings"] if f["kind"] == "lock"]
    assert "released it in hand_over" in finding["text"]


# Many times a small ring's size even when compressed, and little enough for the kernel's buffers.
NOISE = """
import os, time
input()
for _ in range(200):
    os.access(os.urandom(2000).hex(), os.F_OK)
    time.sleep(0.002)
print()
"""


def test_a_ring_keeps_the_holder_of_a_wait_that_is_older_than_it(trace, tmp_path):
    with holder(tmp_path / "file", "flock") as culprit, locker(
        tmp_path / "file", "flock"
    ) as waiter:
        wait_until(lambda: waits_for_lock(waiter.pid), "the wait")
        with python(NOISE) as noise:
            with recording(trace, "-p", f"{waiter.pid},{noise.pid}", "--ring", "64K"):
                time.sleep(0.3)
                flood = time.monotonic_ns()
                tell(noise)
    assert report(trace, "info")["start_ns"] > flood
    (row,) = reasons(trace, "flock")
    assert (row["on"], row["by_pid"]) == (str(tmp_path / "file"), culprit.pid)


def test_a_lock_whose_taker_has_ended_names_nobody(trace, tmp_path):
    need("flock")
    script = "exec 9>lock; flock 9; flock -w 0.3 lock true || true"
    record(trace, "--", "sh", "-c", script, cwd=tmp_path)
    (row,) = reasons(trace, "flock")
    assert (row["by"], row["by_pid"]) == ("[ended]", None)


FAULTER = """
import mmap, resource, sys
file = open(sys.argv[1])
pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
pages.madvise(mmap.MADV_RANDOM)
before = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
sum(pages[at] for at in range(0, len(pages), 65536))
print(resource.getrusage(resource.RUSAGE_SELF).ru_majflt - before)
"""


def test_page_faults_that_wait_have_their_file(trace, tmp_path):
    need_disk(tmp_path)
    write_cold(path := tmp_path / "cold", 8 << 20)
    faults = int(record(trace, "--", sys.executable, "-Sc", FAULTER, path).stdout)
    (row,) = [row for row in reasons(trace, "page fault") if row["on"] == str(path)]
    # A fault whose page arrives while the thread is still running, or preempted, has no wait.
    assert faults == 128 and 0 < row["count"] <= faults
    events = [e for e in dump(trace, "--kind", "page_in") if e["file"] == str(path)]
    assert len(events) == row["count"]


CONNECTOR = """
import socket, struct, sys, time
input()
start, client = time.monotonic_ns(), socket.create_connection(("127.0.0.1", sys.argv[1]))
info = client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104)
print(time.monotonic_ns() - start, *struct.unpack_from("I", info, 100))
input()
"""


hooks = pytest.mark.parametrize("drop", [0, 1], ids=["as-they-come", "hooks-skipped"])


@hooks
def test_retransmits_are_tcps_own_count_and_only_the_targets(trace, drop):
    env = {**os.environ, "TRACER_DROP_HOOKS": str(drop)}
    with full_listener() as listener, socket.socket() as stranger:
        address, port = listener.getsockname()
        with python(CONNECTOR, port) as target, recording(trace, "-p", target.pid, env=env):
            stranger.setblocking(False)
            stranger.connect_ex((address, port))
            print(file=target.stdin, flush=True)
            wait_until(lambda: proc_text(target.pid, "syscall").startswith("42 "), "connect()")
            time.sleep(0.1)
            listener.listen(10)
            took, retransmits = map(int, target.stdout.readline().split())
    (row,) = reasons(trace, "SYN retransmit")
    assert (row["on"], row["pid"], row["count"]) == (f"{address}:{port}", target.pid, retransmits)
    assert 1e9 <= row["total_ns"] <= took


LOSSY = """
import ctypes, socket, struct, time
def retransmits():
    info = sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104)
    return struct.unpack_from("I", info, 100)[0]
listener = socket.create_server(("127.0.0.1", 0))
sender, receiver = socket.create_connection(listener.getsockname()), listener.accept()[0]
ATTACH_FILTER, DETACH_FILTER, RETURN = 26, 27, 6
drop_all = ctypes.create_string_buffer(struct.pack("HBBI", RETURN, 0, 0, 0))
program = struct.pack("HP", 1, ctypes.addressof(drop_all))
receiver.setsockopt(socket.SOL_SOCKET, ATTACH_FILTER, program)
start = time.monotonic_ns()
sender.send(b"x")
while retransmits() < 2:
    time.sleep(0.01)
receiver.setsockopt(socket.SOL_SOCKET, DETACH_FILTER, 0)
receiver.recv(1)
print(listener.getsockname()[1], retransmits(), time.monotonic_ns() - start)
"""


@hooks
def test_lost_segments_are_counted_with_their_timeouts(trace, drop):
    env = {**os.environ, "TRACER_DROP_HOOKS": str(drop)}
    done = record(trace, "--", sys.executable, "-Sc", LOSSY, env=env)
    port, count, took = map(int, done.stdout.split())
    rows, unseen = reasons(trace, "retransmit"), lost(trace, "tcp_retry")
    assert sum(row["count"] for row in rows) + unseen == count
    assert [row["on"] for row in rows] == ([] if drop else [f"127.0.0.1:{port}"])
    assert unseen or took / 2 < rows[0]["total_ns"] <= took
    # The first is a probe for a lost tail, which has a timer of its own.
    assert unseen or all(event["timeout_ns"] for event in dump(trace, "--kind", "tcp_retry"))


SHAPED = """
import socket, struct, subprocess, time
def info(offset):
    whole = sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104)
    return struct.unpack_from("I", whole, offset)[0]
subprocess.run("ip link set lo up".split(), check=True)
listener = socket.create_server(("127.0.0.1", 0))
sender, receiver = socket.create_connection(listener.getsockname()), listener.accept()[0]
subprocess.run(SHAPER.split(), check=True)
for _ in range(2):
    sender.send(bytes(1400))
    receiver.recv(1400)
UNACKNOWLEDGED, RETRANSMITS = 24, 100
while info(UNACKNOWLEDGED):
    time.sleep(0.01)
print(info(RETRANSMITS))
"""


def test_a_segment_that_waits_in_a_local_queue_is_not_sent_again(trace):
    """The second waits for over a second, in which TCP's timer goes off twice to no effect."""
    need("unshare", "ip", "tc")
    shaper = "tc qdisc add dev lo root tbf rate 8kbit burst 1600 limit 100000"
    if run("unshare", "-n", *shaper.split(), status=None).returncode:
        pytest.skip("this kernel cannot limit a link's rate")
    script = f"SHAPER = {shaper!r}" + SHAPED
    count = int(record(trace, "--", "unshare", "-n", sys.executable, "-Sc", script).stdout)
    rows = reasons(trace, "retransmit")
    assert sum(row["count"] for row in rows) + lost(trace, "tcp_retry") == count


ACCEPTOR = """
import socket, struct
listener = socket.create_server(("127.0.0.1", 0), backlog=2)
print(listener.getsockname()[1])
while input():
    listener.accept()
    SO_MEMINFO, DROPS = 55, 8
    print(struct.unpack("9I", listener.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36))[DROPS])
"""


def test_an_accept_queues_drops_are_the_sockets_own_count(trace):
    with python(ACCEPTOR) as target:
        address = ("127.0.0.1", int(target.stdout.readline()))
        with recording(trace, "-p", target.pid):
            with socket.create_connection(address):
                assert tell(target) == "0"
            clients = [socket.socket() for _ in range(8)]
            for client in clients:
                client.setblocking(False)
                client.connect_ex(address)
            for client in clients:
                client.close()
            drops = int(tell(target))
    (row,) = reasons(trace, "accept queue")
    assert (row["drops"], row["limit"]) == (drops, "backlog 2") and drops >= 5
    assert str(address[1]) in row["on"]


@pytest.mark.parametrize(
    "folder, host, name, runtime",
    [
        (f"docker-{'ab12' * 16}.scope", "", "ab12ab12ab12", "docker"),
        (f"cri-containerd-{'ab12' * 16}.scope/app", "web-7", "web-7", "containerd"),
        ("lxc.payload.mail", "other", "mail", "lxc"),
        ("docker-compose.scope", "", None, None),
    ],
)
def test_a_container_has_its_hosts_name_or_its_cgroups(trace, folder, host, name, runtime):
    need("unshare")
    code = f"import socket; socket.sethostname({host or socket.gethostname()!r})"
    with cgroup_of_our_own() as parent:
        (parent / folder).mkdir(parents=True)
        script = f'echo $$ >{parent / folder}/cgroup.procs; "$0" -Sc "$1"; exec sleep 0.05'
        with running(
            "unshare", "-u", "sh", "-c", "echo; read _;" + script, sys.executable, code
        ) as p:
            p.stdout.readline()
            with recording(trace, "-p", p.pid):
                tell(p)
    rows = [r for r in report(trace, "containers")["rows"] if folder in (r["cgroup"] or "")]
    if not name:
        assert not [row for row in rows if "compose" in row["name"] + (row["id"] or "")]
        return
    assert (rows[-1]["name"], rows[-1]["runtime"]) == (name, runtime)
    assert "Containers" in tracectl("report", "-i", trace).stdout
