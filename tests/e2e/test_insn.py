"""-e insn: both engines against known assembly, each other, Valgrind's own tools and the kernel."""

import collections
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    BUILD,
    ROOT,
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
from service import ALICE, machine_with

pytestmark = needs_root
both_engines = pytest.mark.parametrize("engine", ["valgrind", "ptrace"])

SUBJECT = workload("insn_subject")
ARENA = 0x20000000
NOISE_ROUNDS = 4000000
COUNTED = 4 * 1000 + 1
# Valgrind offers fewer features than the processor, and glibc chooses its code by them.
BASELINE = {
    **os.environ,
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX2,-AVX,-AVX_Fast_Unaligned_Load,"
    "-ERMS,-SSSE3,-SSE4_2,-Fast_Unaligned_Load,-Fast_Unaligned_Copy,-Prefer_PMINUB_for_stringop",
}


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


def known_trace(start, thread_pointer):
    """Each instruction of `known` but its last: the offset, the bytes, and the accesses."""
    rax, sum_, stack = 0x1122334455667788, 0x1122334555667788, ARENA + 0x7F8
    vector = 0xAB << 72 | sum_

    def read(offset, size, value):
        return "R", ARENA + offset, size, value

    def write(offset, size, value):
        return "W", ARENA + offset, size, value

    return [
        (0, "4989e0"),
        (3, "488da700080000"),
        (10, "48b88877665544332211"),
        (20, "488907", write(0, 8, rax)),
        (23, "0fb74f02", read(2, 2, 0x5566)),
        (27, "83470401", read(4, 4, 0x11223344), write(4, 4, 0x11223345)),
        (31, "488b17", read(0, 8, sum_)),
        (34, "ba02000000"),
        (39, "c6449701ab", write(9, 1, 0xAB)),
        (44, "50", ("W", stack, 8, rax)),
        (45, "59", ("R", stack, 8, rax)),
        (46, "e848000000", ("W", stack, 8, start + 51)),
        (123, "c3", ("R", stack, 8, start + 51)),
        (51, "f30f6f07", read(0, 16, vector)),
        (55, "f30f7f4720", write(0x20, 16, vector)),
        (60, "83672000", read(0x20, 4, 0x55667788), write(0x20, 4, 0)),
        (64, "f0480fc15730", read(0x30, 8, 0), write(0x30, 8, 2)),
        (70, "f0480fb14f30", read(0x30, 8, 2), write(0x30, 8, 2)),
        (76, "480fa3d0"),
        (80, "4889fe"),
        (83, "4883c740"),
        (87, "b903000000"),
        (92, "f3a4", read(0, 1, 0x88), write(0x40, 1, 0x88)),
        (92, "f3a4", read(1, 1, 0x77), write(0x41, 1, 0x77)),
        (92, "f3a4", read(2, 1, 0x66), write(0x42, 1, 0x66)),
        (94, "f3aa"),
        (96, "b902000000"),
        (101, "ffc9"),
        (103, "75fc"),
        (101, "ffc9"),
        (103, "75fc"),
        (105, "d9e8"),
        (107, "db7f0d", write(0x50, 10, 0x3FFF8000000000000000)),
        (110, "64488b042500000000", ("R", thread_pointer, 8, thread_pointer)),
        (119, "4c89c4"),
    ]


@both_engines
def test_known_assembly_comes_out_exactly(trace, engine):
    answer = record_action(trace, engine, "known", "--within", "known")
    start, thread_pointer = (int(word, 16) for word in answer.split())
    *body, last = insns = instructions(trace)
    seen = [(int(insn["ip"], 16) - start, insn["bytes"], *accesses_of(insn)) for insn in body]
    assert seen == known_trace(start, thread_pointer)
    assert last["bytes"] == "c3"
    assert [insn["function"] for insn in insns] == ["known"] * 12 + ["leaf"] + ["known"] * 23
    assert {insn["object"] for insn in insns} == {str(SUBJECT)}
    counts = totals(trace)
    assert (counts["instructions"], counts["calls"], counts["returns"]) == (36, 1, 2)


def test_the_stepper_takes_the_jumps_that_the_processor_would(trace):
    native = run(SUBJECT, "conditions").stdout.strip()
    assert record_action(trace, "ptrace", "conditions", "--within", "conditions") == native
    not_taken = sum(bin(int(word, 16)).count("1") for word in native.split())
    assert totals(trace)["instructions"] == 16 * (2 + 32 * 3) + not_taken


def comparable(insn):
    """All that does not depend on where the libraries were put."""
    return (
        insn["function"],
        int(insn["ip"], 16) % 4096,
        insn["bytes"],
        [
            (way, size, (addr, value if size < 4 else None) if addr >> 20 == ARENA >> 20 else None)
            for way, addr, size, value in accesses_of(insn)
        ],
    )


def test_the_engines_agree_on_library_code(tmp_path):
    seen = []
    for engine in "valgrind", "ptrace":
        record_action(tmp_path / engine, engine, "library", "--within", "library", env=BASELINE)
        seen.append([comparable(insn) for insn in instructions(tmp_path / engine)])
    assert len(seen[0]) > 10000
    for index, (ours, stepped) in enumerate(zip(*seen)):
        assert ours == stepped, f"instruction {index}"
    assert len(seen[0]) == len(seen[1])


def test_the_engines_agree_on_vector_code(tmp_path):
    if not {"avx2", "fma"} <= set(Path("/proc/cpuinfo").read_text().split()):
        pytest.skip("the processor lacks AVX2")
    seen = []
    for engine in "valgrind", "ptrace":
        record_action(tmp_path / engine, engine, "vectors", "--within", "vectors")
        insns = instructions(tmp_path / engine)[:-1]
        seen.append([(insn["instruction"], accesses_of(insn)) for insn in insns])
    assert [addr for _, addr, *_ in seen[0][2][1]] == [
        ARENA + 64 + i * 3 % 17 * 4 for i in range(8)
    ]
    assert seen[0] == seen[1]


def test_totals_and_misses_agree_with_cachegrind(trace, tmp_path):
    need("valgrind", "sqlite3", "cc")
    query = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 9000) SELECT sum(i) FROM n"
    record(trace, "-e", "insn", "--", "sqlite3", ":memory:", query)
    simulator = tmp_path / "cache_simulator"
    library = [f"-I{ROOT}/lib/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltracer"]
    run(
        "cc",
        "-O2",
        "-Wall",
        "-Werror",
        ROOT / "examples/cache_simulator.c",
        *library,
        "-o",
        simulator,
    )
    ours = {k: int(v) for k, v in map(str.split, run(simulator, trace, 4, 2).stdout.splitlines())}

    output = tmp_path / "cachegrind.out"
    peer = ["valgrind", "--tool=cachegrind", f"--cachegrind-out-file={output}", "--D1=4096,2,64"]
    run(*peer, "--vex-guest-chase=no", "sqlite3", ":memory:", query)
    names, values = (
        re.search(f"{key}: (.*)", output.read_text())[1] for key in ("events", "summary")
    )
    theirs = dict(zip(names.split(), map(int, values.split())))
    assert theirs["Ir"] > 5e6
    assert ours["instructions"] == pytest.approx(theirs["Ir"], rel=0.005)
    assert ours["instructions"] == report(trace, "insn")["instructions"]
    assert ours["reads"] == pytest.approx(theirs["Dr"], rel=0.005)
    # Misses depend on where the stack and the heap happen to lie.
    misses = ours["read_misses"] + ours["write_misses"]
    assert misses == pytest.approx(theirs["D1mr"] + theirs["D1mw"], rel=0.3)


def test_library_code_agrees_with_lackey_access_by_access(trace):
    need("valgrind")
    record_action(trace, "valgrind", "library", "--within", "library")
    insns = instructions(trace)
    lackey = ["valgrind", "--tool=lackey", "--trace-mem=yes", "--basic-counts=no"]
    precise = ["--vex-guest-chase=no", "--px-file-backed=allregs-at-each-insn"]
    log = run(*lackey, *precise, SUBJECT, "library").stderr
    # Lackey has one more library loaded, so only the program's own addresses are the same.
    start = log.index(f"I  {int(insns[0]['ip'], 16):08x},")
    lines = "I".join(log[start:].split("I", len(insns) + 1)[:-1]).splitlines()
    theirs = collections.Counter(
        (way, int(line.split(",")[1]))
        for line in lines
        for way in {"I": "I", "L": "R", "S": "W", "M": "RW"}[line.split()[0]]
    )
    ours = collections.Counter(("I", len(insn["bytes"]) // 2) for insn in insns)
    ours.update((way, size) for insn in insns for way, _, size, _ in accesses_of(insn))
    # Valgrind tests a register's bit by way of the stack, and lackey counts that.
    for insn in insns:
        if re.fullmatch(r"bt \w+, [a-z]\w+", insn["instruction"]):
            ours.update([("W", 8), ("R", 1)])
    assert ours == theirs


@both_engines
def test_physical_addresses_agree_with_pagemap(trace, engine):
    answer = record_action(trace, engine, "pages", "--within", "counted")
    expected = dict(pair.split("=") for pair in answer.split())
    writes = [each for insn in instructions(trace) for each in insn["accesses"] if each["write"]]
    assert len(expected) == 8
    assert {each["addr"]: each["phys"] for each in writes} == expected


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
    assert [each["phys"] for insn in insns for each in insn["accesses"]] == [None] * 200


def test_a_missing_tool_is_explained(trace, tmp_path):
    alone = shutil.copy(TRACECTL, tmp_path)
    assert "package valgrind" in run(alone, "record", "-e", "insn", "--", "true", status=1).stderr


def is_traced(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return any("TracerPid:\t0\n" not in (task / "status").read_text() for task in tasks)


def cpu_lists(pid):
    return [os.sched_getaffinity(int(tid)) for tid in os.listdir(f"/proc/{pid}/task")]


@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
@pytest.mark.parametrize("args", [[], ["--within", "flags_saved"]], ids=["all", "within"])
def test_a_stepped_process_goes_on_unharmed(trace, end, args):
    with running("nice", SUBJECT) as subject:
        tell(subject, "spin")
        state, cpus = tell(subject, "state"), cpu_lists(subject.pid)
        with recording(trace, "-e", "insn", *args, "-p", subject.pid, status=None) as client:
            assert tell(subject, "state") == state
            subject.send_signal(signal.SIGSTOP)
            subject.send_signal(signal.SIGCONT)
            assert tell(subject, "epoll") == "waiting"
            client.send_signal(end)
            client.wait()
        wait_until(lambda: not is_traced(subject.pid), "the detach")
        assert tell(subject, "state") == "epoll 1"
        assert subject.stdout.readline().strip() == state
        assert cpu_lists(subject.pid) == cpus
    assert "intrusive" in client.messages


def test_stepping_has_the_system_calls_of_its_window(trace):
    record_action(trace, "ptrace", "counted")
    assert rows_by("function", trace, "insn")["counted"]["instructions"] == COUNTED
    assert rows_by("name", trace, "syscalls")["write"]["calls"] == 1
    assert dump(trace, "--kind", "switch_in") and report(trace, "insn")["lost"] == 0


def test_stepping_follows_children_and_execs(trace):
    with running(workload("insn_static"), env={}) as subject:
        tell(subject, "counted")
        with recording(trace, "-e", "insn", "-p", subject.pid):
            assert tell(subject, "children") == "counted"
            assert subject.stdout.readline() == "waited\n"
    stored = collections.defaultdict(list)
    for insn in instructions(trace):
        if insn["function"] == "counted":
            stored[insn["pid"]] += [value for way, *_, value in accesses_of(insn) if way == "W"]
    rounds = list(range(1000, 0, -1))
    assert sorted(stored.values()) == [rounds, 2 * rounds] and subject.pid not in stored
    assert report(trace, "insn")["lost"] == 0


def test_stepping_follows_an_exec_by_another_thread_than_the_first(trace):
    with running(workload("insn_static"), env={}) as subject:
        tell(subject, "counted")
        with recording(trace, "-e", "insn", "-p", subject.pid) as client:
            assert tell(subject, "replace") == "counted"
            client.wait()
        assert subject.wait() == 0
    assert rows_by("function", trace, "insn")["counted"]["instructions"] == COUNTED


@pytest.mark.parametrize("args, calls", [([], 2), (["--no-children"], 0)])
def test_within_waits_in_children_until_they_exec(trace, args, calls):
    with running(SUBJECT) as subject:
        tell(subject, "counted")
        args = "-e", "insn", "--within", "counted", *args, "-p", subject.pid
        with recording(trace, *args) as client:
            assert tell(subject, "children") == "counted"
            assert subject.stdout.readline() == "waited\n"
    assert len(instructions(trace)) == calls * COUNTED
    assert ("past an exec" in client.messages) == bool(calls)


def test_an_ordinary_users_stepping_leaves_a_program_its_privileges():
    with machine_with() as machine:
        if os.statvfs(machine.home).f_flag & os.ST_NOSUID:
            pytest.skip("the temporary directory is mounted nosuid")
        program = shutil.copy(workload("insn_static"), machine.home)
        os.chmod(program, 0o755)
        with running(program, **machine.user(ALICE)) as subject:
            tell(subject, "counted")
            os.chown(program, -1, 54321)
            os.chmod(program, 0o2755)
            argv = machine.home / "tracectl", "record", "-e", "insn", "-p", subject.pid
            with running(*argv, stderr=subprocess.PIPE, **machine.user(ALICE)) as client:
                wait_until(lambda: is_traced(subject.pid), "the stepper")
                assert tell(subject, "regroup") == "group 54321"
                assert "privileged program" in client.stderr.read()


@pytest.mark.parametrize("args", [[], ["--within", "counted"]], ids=["all", "within"])
def test_a_waiting_process_survives_the_killing_of_its_stepper(trace, args):
    with running(SUBJECT) as subject:
        state = tell(subject, "state")
        with recording(trace, "-e", "insn", *args, "-p", subject.pid) as client:
            assert tell(subject, "epoll") == "waiting"
            call = Path(f"/proc/{subject.pid}/syscall")
            stat = Path(f"/proc/{subject.pid}/stat")
            wait_until(
                lambda: call.read_text().startswith("232 ") and ") S " in stat.read_text(), "epoll"
            )
            status = Path(f"/proc/{subject.pid}/status").read_text()
            stepper = int(re.search(r"TracerPid:\t(\d+)", status)[1])
            assert stepper > 0 and b"record" not in Path(f"/proc/{stepper}/cmdline").read_bytes()
            os.kill(stepper, signal.SIGKILL)
            client.wait()
        assert tell(subject, "counted") == "epoll 1"
        assert subject.stdout.readline() == "counted\n"
        assert tell(subject, "state") == state
    assert "the stepper was killed" in client.messages


@pytest.mark.parametrize(
    "args, status, text",
    [
        (["--within", "main", "--", "true"], 2, "need -e insn"),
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


def test_a_process_under_a_debugger_is_refused(trace):
    need("strace")
    with running(SUBJECT) as subject:
        with running("strace", "-p", subject.pid, stderr=subprocess.DEVNULL):
            wait_until(lambda: is_traced(subject.pid), "strace")
            done = tracectl("record", "-o", trace, "-e", "insn", "-p", subject.pid, status=1)
    assert "already traced" in done.stderr and not trace.exists()
