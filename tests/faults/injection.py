"""One run under inject, and what holds for every run, whatever was failed."""

import collections
import re
from dataclasses import dataclass
from pathlib import Path

from support.harness import BUILD, run

INJECT = BUILD / "tests/faults/inject"
KINDS = ("allocation", "write", "call")
# inject knows a process by its program and its number of forks since the exec.
ROLES = {
    "client": "tracectl:0",
    "client-child": "tracectl:1",
    "client-symbols": "tracectl:2",
    "server": "tracerd:0",
    "collector": "tracerd:1",
    "writer": "tracerd:2",
    "spawner": "tracerd:3",
    "symbols": "tracerd:4",
}
# They parse ELF and DWARF, are killed when no longer needed, and may crash without harm.
EXPENDABLE = {ROLES["symbols"], ROLES["client-symbols"]}
ERROR_LINE = re.compile(r"^tracectl: (?!warning:)(\S.*)$", re.M)
WARNING_LINE = re.compile(r"^tracectl: warning: (\S.*)$", re.M)


@dataclass(frozen=True)
class Fault:
    role: str = "client"
    kind: str = "allocation"
    mode: str = "once"
    nth: int = 0  # No call has the number 0.

    def command(self, directory):
        return [INJECT, directory, ROLES[self.role], self.kind, self.mode, self.nth]


def name_frames(words):
    """Turns each PATH+OFFSET into a function and its line."""
    for word in words:
        path, _, offset = word.partition("+0x")
        if offset and Path(path).exists():
            lines = run("addr2line", "-fsie", path, offset).stdout.split()
            word = lines[0] + "@" + (lines[1] if lines[1][0] != "?" else Path(path).name)
        if "@allocator.c" not in word:
            yield word


class Outcome:
    def __init__(self, directory, status, stdout, stderr):
        self.status, self.stdout, self.stderr = status, stdout, stderr
        self.lines = collections.defaultdict(list)
        for line in (directory / "report").read_text().splitlines():
            word, *rest = line.split()
            self.lines[word].append(rest)
        self.count = int(self.lines["count"][0][0])
        self.failed = int(self.lines["failed"][0][0])
        self.warnings = WARNING_LINE.findall(stderr)

    def place(self):
        return " ".join(name_frames(self.lines["fault"][0][1:])) if self.lines["fault"] else ""

    def descriptors(self):
        """The most that a process of each role had open at its end."""
        most = collections.defaultdict(list)
        for role, *targets in self.lines["open"]:
            # The collector keeps a target's root when it cannot tell that it is its own.
            most[role] = max(most[role], [each for each in targets if each != "/"], key=len)
        return most

    def crashes(self):
        return [(role, signal) for role, signal in self.lines["killed"] if signal != "KILL"]

    def check_processes(self, clean):
        crashed = [crash for crash in self.crashes() if crash[0] not in EXPENDABLE]
        assert not crashed, f"crashed: {crashed}"
        assert not self.lines["hung"], f"hung: {self.lines['hung']}"
        for role, size, *stack in self.lines["leak"]:
            assert role in EXPENDABLE, f"{role} leaked {' '.join(name_frames(stack))} ({size} B)"
        usual = clean.descriptors()
        # A recording's own processes end with it, wherever that finds them.
        lasting = {ROLES["client"], ROLES["server"]} if self.status else usual.keys() - EXPENDABLE
        for role, targets in self.descriptors().items():
            if role in lasting and role in usual:
                assert len(targets) <= len(usual[role]), f"{role} left open {targets}"

    def error(self):
        """The message of a run that failed."""
        found = ERROR_LINE.search(self.stderr)
        assert found and self.status != 2, f"status {self.status}, and no fitting error"
        return "error: " + found[1]


def inject(directory, fault, *argv):
    done = run(*fault.command(directory), *argv, status=None, text=False)
    return Outcome(directory, done.returncode, done.stdout, done.stderr.decode(errors="replace"))
