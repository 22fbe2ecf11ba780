"""Cases of load, at any size. Each is checked against what its workload is known to have done."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

from support.harness import (
    daemon,
    record,
    recording,
    report,
    rows_by,
    run,
    running,
    tell,
    wait_until,
    workload,
)
from support.load_checks import (
    MARK,
    MIB,
    PROGRAMS,
    callers_of_mark,
    children,
    events,
    holdings,
    lost,
    marks,
    thinned_calls,
)

# Room for a burst that the writer gets no CPU for, so that every stack can be checked.
BUFFER = max(256 * MIB // os.cpu_count(), 8 * MIB)
MARKS_WITH_STACKS = ["--stacks", "--syscalls", MARK, "--buffer", BUFFER]


def record_crowd(trace, what, count, *options, **kwargs):
    with running(PROGRAMS / "crowd", what, count) as crowd:
        assert crowd.stdout.readline() == "ready\n"
        with recording(trace, "-p", crowd.pid, *options, **kwargs):
            assert tell(crowd) == "done"
    assert report(trace, "info")["complete"]


def check_marks(trace, count, callers):
    """Marks 0 to count - 1 are there, each once and with its stack. Gives their threads' ids."""
    threads = {}
    for event in marks(trace):
        assert (callers_of_mark(event) or [])[: len(callers)] == callers, event
        assert event["number"] not in threads
        threads[event["number"]] = event["tid"]
    assert sorted(threads) == list(range(count))
    return threads


def check_count(trace, count):
    """With the default buffers some may be thinned or lost, but none in silence."""
    assert sum(1 for _ in marks(trace)) + thinned_calls(trace) + lost(trace, "syscall") == count


def threads(trace, count, what):
    record_crowd(trace, what, count, "-e", "syscalls,sched", *MARKS_WITH_STACKS)
    tids = check_marks(trace, count, ["thread_main"])
    rows = rows_by("tid", trace, "sched")
    assert len(rows) == count + 1
    assert all(rows[tid]["comm"] == f"t{number}" for number, tid in tids.items())
    record_crowd(trace, what, count, "-e", "syscalls,sched,cpu", "--syscalls", MARK)
    check_count(trace, count)


def processes(trace, count):
    record_crowd(trace, "processes", count, *MARKS_WITH_STACKS)
    check_marks(trace, count, ["main"])
    numbers, kinds = [], {"fork": 0, "exec": 0, "exit": 0}
    for event in events(trace, "--kind", "fork,exec,exit"):
        kinds[event["kind"]] += 1
        numbers += [int(event["argv"][2])] if event["kind"] == "exec" else []
    assert set(kinds.values()) == {count} and sorted(numbers) == list(range(count))


def mappings(trace, count):
    record_crowd(trace, "mappings", count, *MARKS_WITH_STACKS)
    check_marks(trace, count, ["relay", "run_mappings", "main"])
    rows = report(trace, "maps")["rows"]
    assert 0 <= sum(row["object"].endswith("/crowd") for row in rows) - count < 10


def probed_mappings(directory, count):
    """Probes look at each mapping of code, and must not read all the maps to do so."""
    trace = directory / "probed.trc"
    with daemon(directory) as server, running(PROGRAMS / "crowd", "mappings", count) as crowd:
        crowd.stdout.readline()
        with recording(trace, "-p", crowd.pid, "-e", "heap", env=server.env):
            (collector,) = children(server.pid)
            read = int(Path(f"/proc/{collector}/io").read_text().split()[1])
            assert read < 20 * MIB + 1000 * count
            assert tell(crowd) == "done"


def busy_cpus(trace, count, cpus):
    """Checks a trace of `crowd cpus`: each CPU's marks are all there, in order, on that CPU."""
    seen, time = {cpu: cpu * count for cpu in cpus}, 0
    for event in marks(trace):
        assert event["number"] == seen[event["cpu"]] and event["time_ns"] >= time, event
        assert (callers_of_mark(event) or [])[:1] == ["share_main"], event
        seen[event["cpu"]] += 1
        time = event["time_ns"]
    assert seen == {cpu: (cpu + 1) * count for cpu in cpus}


UNIT_FUNCTION = """
struct record{0} {{ long key, weight{0}; struct record{0} *next; char name[{0} + 1]; }};
static __attribute__((used)) long weigh{0}(struct record{0} *record, long floor)
{{
    long total = 0;
    for (struct record{0} *at = record; at; at = at->next)
        total += scale(at->key, floor) + scale(at->weight{0}, total);
    return total;
}}
"""
UNIT = """
static inline long scale(long value, long by) { long part = value / 3; return part * by + value; }
%s
static inline __attribute__((always_inline)) void inlined(void (*fn)(long), long number)
{
    fn(number);
    __asm__ volatile("");
}
static void unit_main(void (*fn)(long), long number) { inlined(fn, number); }
static __attribute__((used, section("units"))) __typeof__(unit_main) *entry = unit_main;
"""


def debug_size(path):
    lines = run("size", "-A", path).stdout.splitlines()
    return sum(int(line.split()[1]) for line in lines if re.match(r"\.debug_(?!\w*str)", line))


def link_units(directory, size):
    """A program with that much DWARF, from copies of one unit. Gives it and how many they are."""
    unit, program = directory / "unit.o", directory / "units"
    source = UNIT % "".join(map(UNIT_FUNCTION.format, range(200)))
    run("gcc", "-O2", "-g", "-c", "-x", "c", "-", "-o", unit, input=source)
    count = size // debug_size(unit) + 2
    main = Path(__file__).parents[1] / "load/units.c"
    run("gcc", "-O2", "-g", "-o", program, main, *[unit.name] * count, cwd=directory)
    assert debug_size(program) >= size
    return program, count


def debug_information(trace, program, count):
    """Only the DWARF of its own unit knows of each mark's inlined caller."""
    record(trace, *MARKS_WITH_STACKS, "--", program)
    check_marks(trace, count, ["inlined", "unit_main", "main"])


def recordings_at_once(directory, count, calls):
    """Half have a target each, and half share one."""
    traces = [directory / f"{number}.trc" for number in range(count)]
    with daemon(directory) as server, contextlib.ExitStack() as stack:
        targets = [
            stack.enter_context(running(workload("obedient"))) for _ in range(count // 2 + 1)
        ]
        chosen = [min(number, count // 2) for number in range(count)]
        for trace, index in zip(traces, chosen):
            stack.enter_context(recording(trace, "-p", targets[index].pid, env=server.env))
        assert len(children(server.pid)) == count
        for index, target in enumerate(targets):
            print("calls", calls + index, file=target.stdin, flush=True)
        for index, target in enumerate(targets):
            assert int(target.stdout.readline()) == calls + index
    for trace, index in zip(traces, chosen):
        found = [(event["pid"], event["number"]) for event in marks(trace)]
        assert found == [(targets[index].pid, number + 1) for number in range(calls + index)]


def bpf_objects(pid):
    """The programs, maps and links that the process holds, as bpftool's arguments."""
    found = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found |= set(re.findall(r"^(prog|map|link)_id:\s*(\d+)", path.read_text(), re.M))
    return found


def bpf_objects_left(objects):
    listed = {
        (kind, number)
        for kind in ("prog", "map", "link")
        for number in re.findall(r"^(\d+):", run("bpftool", kind, status=None).stdout, re.M)
    }
    return objects & listed


def attach_cycles(directory, count):
    trace, objects, held = directory / "cycle.trc", set(), []
    calls = ["--call", "syscall@libc.so.6", "--call-method", "uprobes"]
    # The agent stays mapped, and tests/load/test_attach.py has its cycles.
    options = [[], ["-e", "+heap", "--heap-method", "uprobes"], calls, ["--ring", "1M"]]
    with daemon(directory, stderr=subprocess.DEVNULL) as server:
        with running(workload("obedient")) as target:
            tell(target)
            maps = Path(f"/proc/{target.pid}/maps")
            before = maps.read_text()
            for cycle in range(count):
                chosen = options[cycle % len(options)]
                with recording(trace, "-p", target.pid, *chosen, env=server.env):
                    assert int(tell(target, "calls 3")) == 3 * cycle + 3
                    objects |= bpf_objects(*children(server.pid))
                    assert cycle or bpf_objects_left(objects)
                numbers = [event["number"] - 3 * cycle for event in marks(trace)]
                assert numbers == [1, 2, 3], chosen
                wait_until(lambda: not children(server.pid), "the collector to go")
                held.append(holdings(server.pid))
            # The kernel's page for probed instructions stays until an exec.
            assert re.sub(r".*\[uprobes.*\n", "", maps.read_text()) == before
        wait_until(lambda: not bpf_objects_left(objects), "the BPF objects to go")
    early, late = held[count // 4 : count // 2], held[-count // 4 :]
    assert min(memory for memory, _ in late) <= min(memory for memory, _ in early) + MIB / 32
    assert min(fds for _, fds in late) == min(fds for _, fds in early)
