"""Recordings of fault_subject, judged by what that program is known to do."""

import collections
import json

from support.harness import TRACECTL, dump, tracectl, workload
from support.known_calls import known_calls

from faults.injection import inject

SUBJECT = workload("fault_subject")
CALLS, BLOCKS, BLOCK_SIZE = 300, 20, 12345
FILE_HEADER_SIZE = 16
PROCESSES = ("client", "client-child", "server", "collector", "writer", "spawner", "symbols")


def health(trace):
    """Whether a trace is finished, what it lost and what it warns of. It must be readable."""
    return json.loads(tracectl("report", "info", "--json", "-i", trace).stdout)


class Recording:
    roles = PROCESSES
    options = ["--stacks"]
    command = [SUBJECT]
    counts = {"getppid": CALLS, "getgid": CALLS, "chdir": 1, "exec": 1, "fork": 1, "exit": 2}

    def __init__(self, directory):
        self.directory = directory
        self.trace = directory / "trace.trc"

    def run(self, fault):
        self.trace.unlink(missing_ok=True)
        argv = [TRACECTL, "record", "-o", self.trace, *self.options, "--", *self.command]
        return inject(self.directory, fault, *argv)

    def target_ran(self, outcome):
        return bool(outcome.stdout)

    def check_target(self, outcome):
        never_ran = outcome.status and not self.target_ran(outcome)
        assert never_ran or outcome.stdout == b"began\nunharmed\n", f"harmed: {outcome.stdout}"

    def usual(self, warning):
        """Whether it may come without a fault, and so excuses nothing."""
        return False

    def tally(self, events):
        return collections.Counter(event.get("name", event["kind"]) for event in events)

    def has_names(self, events):
        stacks = [event["stack"] for event in events if event.get("name") == "chdir"]
        return all("main" in stack and "_start" in stack for stack in stacks)

    def judge_trace(self, outcome):
        state, events = health(self.trace), dump(self.trace)
        found = self.tally(events)
        missing = {name: count - found[name] for name, count in self.counts.items()}
        assert min(missing.values()) >= 0, f"made up events: {missing}"
        if not state["complete"]:
            assert outcome.status, "succeeded, with an unfinished trace"
            return None
        if outcome.status and not self.target_ran(outcome):
            return None
        warned = [text for text in state["warnings"] + outcome.warnings if not self.usual(text)]
        assert sum(missing.values()) <= state["lost"] or warned and not state["lost"], f"{missing=}"
        told = warned or state["lost"]
        assert told or self.has_names(events), "stacks or names are missing, without a word"
        return "warning: " + warned[0] if warned else "loss" if told else "unaffected"

    def judge(self, outcome, clean):
        self.check_target(outcome)
        if not outcome.status:
            return self.judge_trace(outcome)
        # The failed write may be the first.
        if self.trace.exists() and self.trace.stat().st_size > FILE_HEADER_SIZE:
            self.judge_trace(outcome)
        return outcome.error()


class Ring(Recording):
    roles = ("client", "server", "writer")
    options = ["--stacks", "--ring", "4M"]


class Stopped(Recording):
    """Interrupted while its command runs on, so that nothing but the request can end it."""

    roles = ("client", "server")
    command = ["sh", "-c", 'trap "" INT; "$0"; kill -INT $PPID; sleep 2', SUBJECT]
    counts = {"chdir": 1}


class Heap(Recording):
    roles = ("client", "client-child", "collector", "writer")
    options = ["-e", "heap", "--heap-interval", 1]
    counts = {"block": BLOCKS, "exec": 1}

    def tally(self, events):
        blocks = [event for event in events if event.get("size") == BLOCK_SIZE]
        return super().tally(events) + collections.Counter(block=len(blocks))


class Calls(Recording):
    roles = ("client", "client-symbols", "collector", "writer")
    options = ["-e", "mmap", "--call", "keep_block", "--no-children"]
    counts = {"keep_block": 2 * BLOCKS, "exec": 1}

    def tally(self, events):
        return collections.Counter(event.get("function", event["kind"]) for event in events)


class Attach(Recording):
    """A process that was there before, and must work afterwards."""

    roles = ("client", "server", "collector", "writer")
    counts = {"thread": 3}

    def run(self, fault):
        self.trace.unlink(missing_ok=True)
        with known_calls() as target:
            argv = [TRACECTL, "record", "-o", self.trace, "-p", target.pid, "-d", "10ms"]
            outcome = inject(self.directory, fault, *argv)
            outcome.answer, _ = target.communicate("loop 10\n")
        return outcome

    def usual(self, warning):
        return warning.startswith("attaching took")

    def target_ran(self, outcome):
        return True

    def check_target(self, outcome):
        assert outcome.answer == "done\n", f"harmed: {outcome.answer}"

    def has_names(self, events):
        return any(event.get("path") == str(workload("known_calls")) for event in events)


RECORDERS = {
    "record": Recording,
    "ring": Ring,
    "stopped": Stopped,
    "heap": Heap,
    "calls": Calls,
    "attach": Attach,
}
