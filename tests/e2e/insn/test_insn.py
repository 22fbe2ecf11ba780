"""-e insn: what its options select, and what it does with threads, forks, faults and mistakes."""

import collections
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.harness import (
    BUILD,
    TRACECTL,
    dump,
    need,
    needs_root,
    record,
    recording,
    report,
    rows_by,
    run,
    running,
    tell,
    tracectl,
    wait_until,
    workload,
)
from support.insn_checks import (
    COUNTED,
    NOISE_ROUNDS,
    SUBJECT,
    accesses_of,
    both_engines,
    instructions,
    record_action,
)
from support.service import ALICE, machine_with

pytestmark = needs_root


@both_engines
def test_each_thread_is_whole_and_in_order(trace, engine):
    record_action(trace, engine, "threads", "--within", "counted")
    stored = collections.defaultdict(list)
    for insn in instructions(trace):
        stored[insn["tid"]] += [value for way, *_, value in accesses_of(insn) if way == "W"]
    assert list(stored.values()) == [list(range(1000, 0, -1))] * 3


@both_engines
def test_a_fault_that_a_handler_mends_is_counted_once(trace, engine):
    assert record_action(trace, engine, "fault", "--within", "faulting") == "7"
    insns = instructions(trace)
    own = [insn["bytes"] for insn in insns if insn["function"] == "faulting"]
    assert own == ["b907000000", "890f", "890e", "b909000000", "c3"]
    assert [insn["function"] for insn in insns[1:3]] == ["faulting", "mend"]


@both_engines
def test_within_ends_at_a_longjmp(trace, engine):
    record_action(trace, engine, "escape", "--within", "escaping")
    functions = [insn["function"] for insn in instructions(trace)]
    assert functions[0] == "escaping" and "longjmp" in functions[-1]


@both_engines
def test_max_insns_is_exact(trace, engine):
    args = "-e", "insn", "--within", "counted", "--max-insns", 1234
    if engine == "valgrind":
        assert record(trace, *args, "--", SUBJECT, "counted").stdout == "counted\n"
    else:
        with running(SUBJECT) as subject:
            tell(subject, "counted")
            with recording(trace, *args, "-p", subject.pid) as client:
                assert tell(subject, "counted") == "counted"
                client.wait()
    assert report(trace, "insn")["instructions"] == 1234


@both_engines
def test_every_keeps_each_nth_access(trace, engine):
    record_action(trace, engine, "counted", "--within", "counted", "--every", 10)
    kept = [(way, value) for insn in instructions(trace) for way, *_, value in accesses_of(insn)]
    assert kept == [("W", value) for value in range(996, 0, -5)]
    assert "one access in 10" in tracectl("report", "insn", "-i", trace).stderr


def test_every_of_a_whole_program_is_a_part_of_its_full_trace(tmp_path):
    seen = {}
    for every in 1, 101:
        trace = tmp_path / str(every)
        record(trace, "-e", "insn", "--every", every, "--", workload("insn_static"), "counted")
        seen[every] = [
            (insn["function"], insn["ip"], access)
            for insn in instructions(trace)
            for access in accesses_of(insn)
        ]
    assert len(seen[101]) == pytest.approx(len(seen[1]) / 101, abs=2)
    full, kept = ([each for each in seen[n] if each[0] == "counted"] for n in (1, 101))
    assert len(kept) >= 19 and kept == full[full.index(kept[0]) :: 101]


def test_forks_and_execs_are_followed_without_valgrind_showing(trace):
    need("strace")
    record_action(trace, "valgrind", "children")
    counted = rows_by("function", trace, "insn")["counted"]
    assert (counted["instructions"], counted["calls"]) == (3 * COUNTED, 3)
    assert [each["path"] for each in dump(trace, "--kind", "exec")] == [str(SUBJECT)] * 2
    paths = {each["path"] for each in dump(trace, "--kind", "mapping")}
    assert "[stack]" in paths and not [
        path for path in paths if re.search("valgrind|tracer-", path)
    ]

    log = run("strace", "-f", SUBJECT, "children").stderr
    theirs = collections.Counter(re.findall(r"(?m)^(?:\[pid +\d+\] )?(\w+)\(", log))
    # A child's SIGCHLD can make the kernel restart a call, which strace then shows twice.
    theirs.subtract(re.findall(r"(?m)^(?:\[pid +\d+\] )?(?:<\.+ )?(\w+).*= \? ERESTART", log))
    theirs["execve"] -= 1  # The first, which starts the recording.
    ours = {name: row["calls"] for name, row in rows_by("name", trace, "syscalls").items()}
    assert ours == theirs
    assert report(trace, "insn")["lost"] == 0


def test_system_calls_fall_between_the_right_instructions(trace):
    record(trace, "-e", "insn", "--", workload("insn_static"), "known")
    events = dump(trace, "--kind", "insn,syscall")
    before_calls = [a.get("bytes") for a, b in zip(events, events[1:]) if b["kind"] == "syscall"]
    assert len(before_calls) > 10 and set(before_calls) == {"0f05"}


def test_a_crash_is_traced_up_to_the_faulting_instruction(trace):
    record(trace, "-e", "insn", "--within", "faulting", "--", SUBJECT, "crash", status=139)
    assert [insn["bytes"] for insn in instructions(trace)] == ["b907000000", "890f"]


def test_a_killed_process_is_reported_as_a_loss(trace):
    with recording(trace, "-e", "insn", "--", "sh", "-c", "echo $$; read x", status=137) as client:
        os.kill(int(client.stdout.readline()), signal.SIGKILL)
        client.wait()
    assert report(trace, "insn")["lost"] == 1


def test_within_finds_a_label_in_a_program_of_plain_assembly(trace, tmp_path):
    source = (
        ".globl _start\n_start: call f\n mov $60, %eax\n xor %edi, %edi\n syscall\nf: nop\n ret\n"
    )
    run("cc", "-nostdlib", "-static", "-xassembler", "-", "-o", tmp_path / "plain", input=source)
    record(trace, "-e", "insn", "--within", "f", "--", tmp_path / "plain")
    assert [insn["bytes"] for insn in instructions(trace)] == ["90", "c3"]
    record(trace, "-e", "insn", "--", tmp_path / "plain")
    assert report(trace, "insn")["instructions"] == 6


@both_engines
def test_only_what_lies_between_start_and_stop_is_traced(trace, engine):
    if engine == "valgrind":
        record(trace, "-e", "insn", "--", workload("insn_regions"))
    else:
        # Otherwise tracer_start() would begin a recording of its own.
        with running(workload("insn_regions"), env={"TRACER_RECORDING": "1"}) as subject:
            subject.stdout.readline()
            with recording(trace, "-e", "insn", "--paused", "-p", subject.pid) as client:
                tell(subject)
                client.wait()
    rows = rows_by("function", trace, "insn")
    assert rows["inside"]["calls"] == 2 and "outside" not in rows


def test_views_have_exact_counts(trace):
    record(trace, "-e", "insn,heap", "--", SUBJECT, "counted", "heap")
    counts = [row["samples"] for row in report(trace, "histogram", "counted")["rows"]]
    assert counts == [1500] * 4 + [2]
    assert rows_by("function", trace, "calls")["counted"]["calls"] == 2
    memory = rows_by("data", trace, "memory")
    assert (memory["counted_global"]["reads"], memory["counted_global"]["writes"]) == (1000, 1000)
    assert (memory["act_heap"]["reads"], memory["act_heap"]["writes"]) == (500, 500)
    sites = {row["stack"][0]: row for row in report(trace, "heap")["rows"]}
    assert sites["act_heap"]["accesses"] == 1000 and "[unknown]" not in sites
    assert "clock_gettime" not in rows_by("name", trace, "syscalls")


def test_a_pid_namespace_loses_nothing(trace):
    need("unshare")
    record(trace, "-e", "insn", "--within", "counted", "--", "unshare", "-pf", SUBJECT, "threads")
    born = {each["tid"] for each in dump(trace, "--kind", "fork") if each["tid"] != each["pid"]}
    seen = collections.Counter(insn["tid"] for insn in instructions(trace))
    assert len(born) == 3 and seen == dict.fromkeys(born, COUNTED)


def test_no_children_leaves_them_out(trace):
    record_action(trace, "valgrind", "children", "--no-children")
    assert "counted" not in rows_by("function", trace, "insn")
    assert report(trace, "insn")["lost"] == 0


def test_a_stalled_output_makes_the_target_wait(trace):
    """More than the ring and the writer's queue hold, in segments that each describe blocks."""
    argv = [TRACECTL, "record", "-e", "insn", "-o", "-", "--", SUBJECT, *["noise"] * 4]
    with running(*argv, text=False, stderr=subprocess.PIPE) as client:
        pid = re.search(rb"pid (\d+)", client.stderr.readline())[1].decode()
        wait_until(lambda: Path(f"/proc/{pid}/syscall").read_text().startswith("35 "), "a wait")
        trace.write_bytes(client.stdout.read())
        assert client.wait() == 0
    rows = rows_by("function", trace, "insn")
    assert rows["noise"]["instructions"] == 4 * (6 * NOISE_ROUNDS + 1)
    assert report(trace, "insn")["lost"] == 0


@both_engines
def test_an_ordinary_user_gets_all_but_physical_addresses(engine):
    with machine_with() as machine:
        for program in BUILD / "tracer-insn", SUBJECT:
            os.chmod(shutil.copy(program, machine.home), 0o755)
        args = "record", "-e", "insn", "--within", "counted", "--max-insns", 400
        if engine == "valgrind":
            machine.ctl(ALICE, *args, "--", "./insn_subject", "counted")
        else:
            with running(machine.home / SUBJECT.name, "loop", **machine.user(ALICE)) as subject:
                subject.stdout.readline()
                machine.ctl(ALICE, *args, "-p", subject.pid)
        insns = instructions(machine.trace)
    assert [insn["function"] for insn in insns] == ["counted"] * 400
    # The load, the store and the return.
    physical = [each["phys"] for insn in insns for each in insn["accesses"]]
    touching = sum(insn["bytes"] in ("488b07", "488937", "c3") for insn in insns)
    assert physical == [None] * touching and touching >= 200


def test_a_missing_tool_is_explained(trace, tmp_path):
    alone = shutil.copy(TRACECTL, tmp_path)
    assert "package valgrind" in run(alone, "record", "-e", "insn", "--", "true", status=1).stderr


@pytest.mark.parametrize(
    "args, status, text",
    [
        (["--within", "main", "--", "true"], 2, "needs -e insn"),
        (["-e", "insn", "--every", "0", "--", "true"], 2, "--every must be"),
        (["-e", "insn", "--max-insns", "0", "--", "true"], 2, "--max-insns must be"),
        (["-e", "insn", "--within", "absent", "-p", "PID"], 1, 'no function "absent"'),
        (["-e", "insn", "--within", "*", "-p", "PID"], 1, "at most 4"),
        (["-e", "insn", "--within", "absent", "--", "true"], 0, "nothing ran --within absent"),
    ],
)
def test_mistakes_are_explained(trace, args, status, text):
    with running(SUBJECT) as subject:
        tell(subject, "counted")
        args = [subject.pid if arg == "PID" else arg for arg in args]
        assert text in record(trace, *args, status=status).stderr
