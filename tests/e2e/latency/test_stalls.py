"""What `report stalls` says of a stall is what its events show, and no more."""

import os
import socket
import sys

import pytest
from support.harness import (
    ROOT,
    need,
    needs_root,
    record,
    recording,
    report,
    run,
    running,
    tell,
    tracectl,
)
from support.scripted import BLOCKED, MS, RUNNABLE, Script

READ, WRITE, POLL, FUTEX = 0, 1, 7, 202


class Loop(Script):
    """One turn of an event loop, from 100 ms to where the test's calls have brought .now."""

    def __init__(self):
        super().__init__(events="cpu,syscalls,sched")
        self.now = 100 * MS
        self.thread("app").add("syscall", self.now, nr=POLL, duration_ns=self.now)

    def call(self, nr, fd=0, asleep=0, woken=0, stack=None, **fields):
        start, self.now = self.now + 1000, self.now + asleep + woken + 5000
        if asleep:
            self.add("switch_out", start + 1000, state=BLOCKED, syscall=nr + 1)
            self.add("wakeup", start + 1000 + asleep, waker=2)
            self.add("switch_in", start + 1000 + asleep + woken)
        if stack:
            self.add("wait", self.now - 1, syscall=nr + 1, stack=stack)
        fields = {"file": f"TCP:[peer{fd}]", "ret": 4, **fields} if fd else fields
        return self.add("syscall", self.now, nr=nr, arg0=fd, duration_ns=self.now - start, **fields)

    def work(self, ms, preempted=0):
        self.samples(["main", "work"], ms, start=self.now + 1000)
        self.now += ms * MS + 2000
        if preempted:
            self.add("switch_out", self.now, state=RUNNABLE)
            self.now += preempted
            self.add("switch_in", self.now)
        return self

    def stall(self, trace):
        self.add("syscall", 1000 * MS, nr=POLL, duration_ns=1000 * MS - self.now - 1000)
        (row,) = report(self.write(trace), "stalls", "--limit", 1)["rows"]
        self.text = tracectl("report", "stalls", "-i", trace).stdout
        self.summary = tracectl("report", "-i", trace).stdout.split("Longest stalls")[1]
        return row


LOCKING = {"stack": ["main", "lock", "futex_wait"]}


def test_waiting_for_a_cpu_is_not_blamed_on_the_wait_before_it(trace):
    loop = Loop().call(FUTEX, asleep=15 * MS, woken=84 * MS, **LOCKING).work(1)
    row = loop.stall(trace)
    assert (row["state"], row["syscall"], row["stack"]) == ("runnable", None, [])
    assert "waiting for a CPU" in loop.summary and "futex_wait" not in loop.text


def test_a_preempted_thread_is_in_the_code_that_it_was_running(trace):
    row = Loop().call(FUTEX, asleep=11 * MS, **LOCKING).work(5, preempted=84 * MS).stall(trace)
    assert (row["state"], row["stack"]) == ("runnable", ["work", "main"])


def test_a_stall_does_not_borrow_a_stack_from_its_smaller_part(trace):
    loop = Loop().work(5).call(FUTEX, asleep=90 * MS)
    row = loop.stall(trace)
    assert (row["state"], row["syscall"], row["stack"]) == ("blocked", "futex", [])
    assert "blocked in futex  [no stack]" in loop.summary


@pytest.mark.parametrize("asks", [False, True])
def test_the_slow_peer_is_named_and_not_the_one_read_before_or_after(trace, asks):
    loop = Loop().call(READ, 5)
    for fd, asleep in (6, MS), (7, 300 * MS), (8, MS):
        loop.call(WRITE, fd) if asks else None
        loop.call(READ, fd, asleep=asleep)
    row = loop.stall(trace)
    assert (row["syscall"], row["file"]) == ("read", "TCP:[peer7]") and "peer5" in row["read"]


def test_no_client_is_blamed_when_all_were_read_before_the_work(trace):
    loop = Loop().call(READ, 5).call(READ, 6).call(READ, 7).work(100)
    row = loop.stall(trace)
    assert (row["read"], row["read_ns"], row["possible_reads"]) == (None, None, 3)
    assert "one of 3 reads" in loop.text


def test_a_client_is_named_when_the_others_cannot_be_the_cause(trace):
    between = Loop().call(READ, 5).call(READ, 6).work(100).call(READ, 7)
    assert "peer6" in between.stall(trace)["read"]
    answered = Loop().call(READ, 5).call(WRITE, 5).call(READ, 6).work(100)
    assert "peer6" in answered.stall(trace)["read"]


@pytest.mark.parametrize(
    "function",
    [
        "runtime.notesleep",
        "java.util.concurrent.ThreadPoolExecutor.getTask",
        "tokio::runtime::scheduler::multi_thread::worker::Context::park_timeout",
    ],
)
def test_a_parked_thread_is_not_stalled(trace, function):
    loop = Loop().work(7).call(FUTEX, asleep=500 * MS, stack=[function, "futex_wait"]).work(2)
    assert loop.stall(trace)["duration_ns"] // MS == 7


@pytest.mark.parametrize("overlap", [False, True])
def test_a_wait_in_epoll_is_a_stall_only_where_requests_come_one_at_a_time(trace, overlap):
    epoll_wait, served = 232, {"protocol": 0, "role": 0, "name": "GET /", "socket": "front"}
    script = Script(events="syscalls,sched,requests").thread("app")

    def wait(start, end):
        script.add("switch_out", start * MS, state=BLOCKED, syscall=epoll_wait + 1)
        script.add("wakeup", end * MS).add("switch_in", end * MS)
        script.add("syscall", end * MS, nr=epoll_wait, duration_ns=(end - start) * MS, ret=1)

    wait(1, 10)
    for number, start in enumerate([10, 300]):
        script.add("request_start", (start + 1) * MS, id=number, **served)
        wait(start + 2, start + 200)
        if overlap and number:
            script.add("request_start", (start + 201) * MS, id=2, **served)
            wait(start + 202, start + 204)
            script.add("request_end", (start + 205) * MS, id=2)
        script.add("request_end", (start + 206) * MS, id=number)
        wait(start + 207, 1000 if number else 300)
    rows = report(script.write(trace), "stalls")["rows"]
    assert sum(row["duration_ns"] > 100 * MS for row in rows) == (0 if overlap else 2)


def test_a_goroutine_does_not_inherit_the_read_of_the_one_before(trace):
    loop = Loop().call(READ, 5, goroutine=1)
    for i in range(1, 51):
        loop.add("sample", loop.now + i * MS, event="cpu-clock", stack=["work"], goroutine=2)
    loop.now += 50 * MS
    row = loop.stall(trace)
    assert (row["stack"], row["read"]) == (["work"], None)


SERVER = """
import select, socket, sys, time
client = socket.socket(fileno=int(sys.argv[1]))
print(input(), flush=True)
select.select([client], [], [])
client.recv(100)
time.sleep(0.1)
select.select([], [], [], 0)
print("done", flush=True)
input()
"""


@needs_root
def test_binary_data_is_shown_past_a_nul(trace):
    ours, theirs = socket.socketpair()
    argv = sys.executable, "-c", SERVER, theirs.fileno()
    with ours, theirs, running(*argv, pass_fds=[theirs.fileno()]) as server:
        tell(server)
        with recording(trace, "-p", server.pid, "--data"):
            ours.send(b'Q\0\0\0\x0dSELECT "\xff')
            server.stdout.readline()
    row = report(trace, "stalls")["rows"][0]
    assert row["read"].endswith(r""""Q\x00\x00\x00\x0dSELECT \x22\xff") = 14""")


@pytest.fixture(scope="module")
def idle_scheduler(tmp_path_factory):
    need("go")
    folder = tmp_path_factory.mktemp("go")
    source = ROOT / "tests/workloads/idle_scheduler.go"
    env = {"GOCACHE": str(folder / "cache"), "HOME": str(folder), **os.environ}
    run("go", "build", "-o", folder / "idle", source, env=env)
    return folder / "idle"


@needs_root
@pytest.mark.parametrize("options", [[], ["--no-wait-stacks"]])
def test_the_threads_that_go_parks_are_not_stalls(trace, idle_scheduler, options):
    """Every thread is parked for 400 ms at a time, and no goroutine ever blocks its thread."""
    record(trace, *options, "--", idle_scheduler)
    rows = report(trace, "stalls", "--limit", 0)["rows"]
    assert max(row["blocked_ns"] for row in rows) < 200 * MS
    assert "main.crunch" in max(rows, key=lambda row: row["running_ns"])["stack"]
