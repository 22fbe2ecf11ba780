"""What the tests of load share: the marks of tests/load/mark.h, and what processes hold."""

import json
import os
import subprocess
from pathlib import Path

from support.harness import BUILD, TRACECTL, running

PROGRAMS = BUILD / "tests/load"
MARK = "copy_file_range"
MARK_BITS = 16
MIB = 1 << 20


def events(trace, *args):
    """Like harness.dump, for traces that do not fit in memory."""
    with running(TRACECTL, "dump", "-i", trace, "--json", *args, stdin=subprocess.DEVNULL) as dump:
        yield from map(json.loads, dump.stdout)
        assert dump.wait() == 0


def marks(trace):
    """The marks' events, each with its `number`."""
    for event in events(trace, "--kind", "syscall"):
        if event["name"] == MARK:
            yield {**event, "number": int(event["args"][1], 0)}


def lost(trace, what):
    return sum(event["count"] for event in events(trace, "--kind", "lost") if event["what"] == what)


def callers_of_mark(event):
    """The stack above mark(), or None unless the one below it spells the mark's number."""
    bits = [event["number"] >> bit & 1 for bit in reversed(range(MARK_BITS))]
    spelled = [("bit_zero", "bit_one")[bit] for bit in bits] + ["mark"]
    stack = [name for name in event.get("stack", []) if name != "spell"][1:]
    return stack[len(spelled) :] if stack[: len(spelled)] == spelled else None


def children(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [int(child) for task in tasks for child in (task / "children").read_text().split()]


def family(pid):
    return [pid, *(member for child in children(pid) for member in family(child))]


def holdings(pid):
    """Bytes of private memory, and descriptors."""
    status = dict(line.split(":", 1) for line in open(f"/proc/{pid}/status"))
    memory = sum(int(status.get(key, "0").split()[0]) for key in ("RssAnon", "VmSwap")) * 1024
    return memory, len(os.listdir(f"/proc/{pid}/fd"))


def thinned_calls(trace):
    return sum(event["calls"] for event in events(trace, "--kind", "thinned_syscalls"))
