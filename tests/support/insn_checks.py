"""What the tests of -e insn share."""

import json

import pytest
from support.harness import dump, record, recording, run, running, tell, workload

both_engines = pytest.mark.parametrize("engine", ["valgrind", "ptrace"])

SUBJECT = workload("insn_subject")
ARENA = 0x60000000
NOISE_ROUNDS = 4000000
COUNTED = 4 * 1000 + 1


def record_action(trace, engine, action, *args, env=None):
    """Records the subject doing one thing, and gives its answer."""
    if engine == "valgrind":
        return record(trace, "-e", "insn", *args, "--", SUBJECT, action, env=env).stdout.strip()
    with running(SUBJECT, env=env) as subject:
        state = tell(subject, "state")
        with recording(trace, "-e", "insn", *args, "-p", subject.pid):
            answer = tell(subject, action)
        assert tell(subject, "state") == state
        return answer


def instructions(trace, *args):
    return dump(trace, "--kind", "insn", *args)


def totals(trace):
    return json.loads(run(workload("insn_count"), trace).stdout)


def accesses_of(insn):
    return [
        ("RW"[each["write"]], int(each["addr"], 16), each["size"], int(each["value"], 16))
        for each in insn["accesses"]
    ]
