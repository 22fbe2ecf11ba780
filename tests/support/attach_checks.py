"""Attaching the agent again and again, and killing what attaches it."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support.harness import BUILD, need, run, running, tell, wait_until, workload

CYCLE = BUILD / "tests/tools/agent_cycle"
HABITS = ("epoll", "sleep", "registers", "throws", "forks", "signals", "fibers", "threads")

needs_agent = pytest.mark.skipif(not CYCLE.exists(), reason="this architecture has no agent")


def code_of(pid):
    """The bytes of every executable mapping of the program's own files."""
    code = []
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if " r-xp " in line and "/" in line and "/memfd:tracer-" not in line:
                start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
                code.append(os.pread(memory.fileno(), end - start, start))
    return code


def cycle(count, *pids):
    """Gives the steps, the records, and the median and longest pause."""
    return [int(word) for word in run(CYCLE, count, 0, *pids).stdout.split()]


def finish(subject):
    assert tell(subject) == "intact"
    subject.stdin.close()
    assert subject.wait() == 0


def assert_survives_cycles(habit, count, **kwargs):
    with running(workload("attach_subject"), habit, **kwargs) as subject:
        assert tell(subject) == "intact"
        code, descriptors = code_of(subject.pid), os.listdir(f"/proc/{subject.pid}/fd")
        cycle(1, subject.pid)
        ours = Path(f"/proc/{subject.pid}/maps").read_text().count("/memfd:tracer-")
        cycle(count, subject.pid)
        assert Path(f"/proc/{subject.pid}/maps").read_text().count("/memfd:tracer-") == ours > 0
        assert os.listdir(f"/proc/{subject.pid}/fd") == descriptors
        assert code_of(subject.pid) == code
        finish(subject)


def assert_survives_kills(argv, first, stride):
    """Kills the injector at these steps of a first attach and detach, until it outlasts them."""
    for step in range(first, 100000, stride):
        with running(*argv) as subject:
            assert tell(subject) == "intact"
            code = code_of(subject.pid)
            done = run(CYCLE, 1, step, subject.pid, status=None)
            assert done.returncode in (0, -signal.SIGKILL), f"step {step}: {done.stderr}"
            assert tell(subject) == "intact", f"step {step}"
            cycle(1, subject.pid)
            assert code_of(subject.pid) == code, f"step {step}"
            finish(subject)
        if not done.returncode:
            break
    assert step > 100


@contextlib.contextmanager
def debugged(pid, function, is_restored):
    """gdb attaches, and the process goes on with a breakpoint on each of the first instructions."""
    need("gdb")
    with running("gdb", "-q", "-nx", "-p", pid, stderr=subprocess.DEVNULL) as gdb:

        def command(text):
            print(text, "echo \\ndone\\n", sep="\n", file=gdb.stdin, flush=True)
            return "".join(iter(lambda: gdb.stdout.readline() or "done\n", "done\n"))

        command("set confirm off")
        wait_until(is_restored, "the program's own code")
        addresses = re.findall(r"(0x\w+) <", command(f"x/6i {function}"))
        assert len(addresses) >= 6
        for address in addresses[:6]:
            command(f"tbreak *{address}\ncommands\ncontinue\nend")
        print("continue", file=gdb.stdin, flush=True)
        yield
        os.kill(pid, signal.SIGINT)
        assert "SIGINT" in command("detach")
