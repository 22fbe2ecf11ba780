"""Programs are single-stepped, libipt encodes the steps as PT, and decoding must give them back."""

import json
import os
import re
import struct
from collections import Counter, defaultdict

import pytest

from support.harness import BUILD, dump, need, report, rows_by, run, tracectl, workload
from support.perf_data import (
    AUX,
    CPUID,
    PSB,
    SWITCH_CPU_WIDE,
    Clock,
    Encoded,
    PerfData,
    Stepped,
    run_perf,
    shared,
)

NS_PER_MTC = 217


@pytest.fixture(scope="module")
def flow(tmp_path_factory):
    return Stepped(tmp_path_factory.mktemp("flow"), workload("pt_flow"))


def imported(perf_data):
    trace = perf_data.with_suffix(".trc")
    tracectl("import", perf_data, "-o", trace)
    return trace


def flow_trace(flow, directory, **settings):
    encoded = Encoded(flow, directory, **settings)
    return encoded, imported(encoded.write(directory / "perf.data"))


def decoded(trace, *args):
    """(tid, ip) of each instruction. The text is much quicker to parse than the JSON."""
    text = tracectl("dump", "-i", trace, "--kind", "insn", *args).stdout
    return [(int(tid), int(ip, 16)) for tid, ip in re.findall(r"/(\d+) +insn (\w+)", text)]


def by_thread(pairs):
    return sorted(pairs, key=lambda pair: pair[0])


def assert_same(found, expected):
    """pytest would take minutes to explain how two such long lists differ."""
    same = len(os.path.commonprefix([found, expected]))
    assert expected and (same, found[same : same + 3]) == (same, expected[same : same + 3])


def true_pairs(encoded):
    return [(tid, ip) for _, tid, ip, _ in encoded.truth()]


def perf_decodes(path):
    lines = run_perf("script", "-i", path, "--itrace=i1ie", "-G", "-F", "tid,ip").splitlines()
    assert not [line for line in lines if "error" in line]
    return [(int(tid), int(ip, 16)) for tid, ip in map(str.split, lines)]


def exported(trace):
    path = trace.with_suffix(".exported")
    tracectl("export", "--format", "perf", "-i", trace, "-o", path)
    return path


@pytest.mark.parametrize("cyc", [b"", b"\x03"], ids=["by the graph", "by libipt"])
def test_threads_on_two_cpus_come_back_in_order_and_on_time(flow, tmp_path, cyc):
    encoded = Encoded(flow, tmp_path, turn=700)
    # A CYC packet, here of no cycles, leaves its job to libipt.
    for cpu in range(2):
        encoded.streams[cpu] = encoded.streams[cpu].replace(PSB, PSB + cyc)
    # Records end in the middle of packets, and are padded there.
    trace = imported(encoded.write(tmp_path / "perf.data", record_size=1001))
    events, truth = dump(trace, "--kind", "insn"), encoded.truth()
    assert len(flow.tids) == 2 and len(truth) > 20000
    assert_same(
        [(e["cpu"], e["tid"], int(e["ip"], 16)) for e in events], [row[:3] for row in truth]
    )
    assert max(abs(e["time_ns"] - row[3]) for e, row in zip(events, truth)) <= 2 * NS_PER_MTC
    spin = next(e for e in events if e["function"] == "spin")
    assert (spin["bytes"], spin["instruction"], spin["accesses"]) == ("48ffcf", "dec rdi", [])
    assert spin["object"] == str(workload("pt_flow").resolve())


@pytest.mark.parametrize(
    "settings",
    [
        {"cpus": 0, "defer": 1},
        {"cpus": 1, "compress": 0, "tnt": 47},
        {"cpus": 3, "psb": 16, "turn": 40},
    ],
)
def test_we_and_perf_decode_the_true_sequence(flow, tmp_path, settings):
    encoded, trace = flow_trace(flow, tmp_path, **settings)
    truth = by_thread(true_pairs(encoded))
    assert_same(by_thread(decoded(trace)), truth)
    # Counting has a path of its own, which a filter turns off.
    views = [report(trace, "insn"), report(trace, "insn", "--pid", flow.pid)]
    counts = [{r["function"]: (r["instructions"], r["calls"]) for r in v["rows"]} for v in views]
    assert counts[0]["spin"] == (6001, 1)
    assert counts[0] == counts[1] and views[0]["instructions"] == encoded.count
    assert_same(by_thread(perf_decodes(exported(trace))), truth)


def test_real_program_with_libraries_across_many_jobs(tmp_path):
    need("sqlite3")
    query = "with recursive n(i) as (select 1 union all select i+1 from n) select sum(i*i%7) from n"
    stepped = Stepped(tmp_path, "sqlite3", ":memory:", query, limit=40000, skip_ms=50)
    encoded = Encoded(stepped, tmp_path, psb=1)
    trace = imported(encoded.write(tmp_path / "perf.data"))
    assert sum(map(len, encoded.streams.values())) > 1 << 20
    assert_same(decoded(trace), true_pairs(encoded))
    view = report(trace, "insn")
    assert view["instructions"] == 40000
    assert view["rows"][0]["function"] == "sqlite3VdbeExec"
    assert_same(perf_decodes(exported(trace)), true_pairs(encoded))


def test_counts_by_function_thread_and_mnemonic(flow, tmp_path):
    # With a PSB before every instruction, jobs also end inside spin's loop.
    encoded, trace = flow_trace(flow, tmp_path, psb=1, turn=10**6)
    rows = rows_by("function", trace, "insn")
    assert (rows["spin"]["instructions"], rows["spin"]["calls"]) == (6001, 1)
    calls = {"leaf": 1014, "recurse": 101, "tail_callee": 7, "handler": 7, "jumper": 28}
    assert {name: rows[name]["calls"] for name in calls} == calls
    assert rows_by("function", trace, "insn", "--pid", flow.pid) == rows
    for tid, count in Counter(tid for tid, _ in true_pairs(encoded)).items():
        assert report(trace, "insn", "--tid", tid)["instructions"] == count
    mix = rows_by("mnemonic", trace, "insn", "--by", "mnemonic")
    assert sum(row["instructions"] for row in mix.values()) == encoded.count
    assert 3000 <= mix["dec"]["instructions"] < 3500


def test_time_range_and_other_events_share_the_clock(flow, tmp_path):
    encoded, trace = flow_trace(flow, tmp_path, turn=2000, psb=8)
    events = dump(trace)
    assert_same([e["time_ns"] for e in events], sorted(e["time_ns"] for e in events))
    running = {}
    for event in events:
        if event["kind"] in ("switch_in", "switch_out"):
            running[event["cpu"]] = event["tid"] if event["kind"] == "switch_in" else None
        elif event["kind"] == "insn":
            assert running[event["cpu"]] == event["tid"]
    start, first, last = (Clock().time(encoded.switches[i][3]) for i in (0, 2, 5))
    window = ["--from", f"{first - start}ns", "--to", f"{last - start}ns"]
    inside = [(tid, ip) for _, tid, ip, time in encoded.truth() if first <= time <= last]
    assert_same(decoded(trace, *window), inside)
    assert report(trace, "insn", *window)["instructions"] == len(inside)
    assert report(trace, "calls", *window)["rows"]


def stacks_at_entry(trace):
    """For each function, how often it was entered under each stack of callers."""
    stacks, found = defaultdict(list), defaultdict(Counter)
    for event in dump(trace, "--calls"):
        stack = stacks[event["tid"]]
        if event["kind"] == "leave":
            assert stack.pop() == event["function"]
            continue
        assert event["depth"] == len(stack)
        shown = stack[stack.index("main") :] if "main" in stack else stack
        found[event["function"]][" ".join(shown)] += 1
        stack.append(event["function"])
    assert not any(stacks.values())
    return found


def test_stacks_survive_tail_calls_longjmp_exceptions_and_signals(flow, tmp_path):
    _, trace = flow_trace(flow, tmp_path, turn=100)
    found = stacks_at_entry(trace)
    assert found["tail_callee"] == found["after_tail"] == {"main": 7}
    assert found["after_longjmp"] == {"main jumper": 7}
    assert found["after_catch"] == {"main catcher": 1}
    assert found["in_handler"] == {"main signaller syscall handler": 7}
    assert found["after_signal"] == {"main signaller": 7}
    assert found["spin"] == {"main": 1}
    assert "main" + " recurse" * 100 in found["recurse"]
    rows = rows_by("function", trace, "calls")
    assert (rows["leaf"]["calls"], rows["recurse"]["calls"]) == (1014, 101)
    assert rows["catcher"]["total_ns"] > rows["catcher"]["self_ns"]


def test_branches_are_the_steps_that_leave_the_straight_line(flow, tmp_path):
    """On one CPU: a second one's trace starts after a gap, across which no branch is known."""
    _, trace = flow_trace(flow, tmp_path, cpus=1)
    branches = dump(trace, "--branches")
    kinds = Counter((b["type"], b["function"], b["target_function"]) for b in branches)
    assert kinds["conditional", "spin", "spin"] == 2999
    assert kinds["call", "worker", "leaf"] == kinds["return", "leaf", "worker"] == 1000
    assert kinds["jump", "tail_caller", "tail_callee"] == 7
    assert len(dump(trace, "--branches", "--limit", 5)) == 5


def test_overflow_loses_only_what_it_dropped_and_says_so(flow, tmp_path):
    encoded, trace = flow_trace(flow, tmp_path, overflow=2000, turn=301)
    assert_same(decoded(trace), true_pairs(encoded))
    assert report(trace, "insn")["instructions"] == encoded.count
    assert rows_by("function", trace, "insn")["spin"]["calls"] == 1
    assert "overflowed (1 time)" in report(trace, "insn")["notes"][0]
    assert any(event.get("unfinished") for event in dump(trace, "--calls"))
    assert stacks_at_entry(trace)["after_catch"].total() == 1


def main_stream(flow, directory, **settings):
    """One thread's bytes, and the true instructions that follow each of their PSBs."""
    encoded = Encoded(flow, directory, cpus=0, psb=256, **settings)
    return encoded, encoded.streams[0], [ip for tid, ip in true_pairs(encoded) if tid == flow.pid]


def test_start_in_mid_stack_and_mid_packet(flow, tmp_path):
    encoded, data, truth = main_stream(flow, tmp_path)
    perf = encoded.sideband()
    encoded.add_pt(perf, 0, data[len(data) * 3 // 4 :])
    trace = imported(perf.write(tmp_path / "perf.data"))
    ips = [ip for _, ip in decoded(trace)]
    assert len(ips) > 1000
    assert_same(ips, truth[-len(ips) :])
    entered = [e for e in dump(trace, "--calls") if e["kind"] == "enter"]
    assert [e.get("began_earlier") for e in entered if e["function"] == "main"] == [True]
    assert stacks_at_entry(trace)["after_catch"] == {"catcher": 1}


def test_nothing_is_decoded_across_a_truncation(flow, tmp_path):
    encoded, data, truth = main_stream(flow, tmp_path)
    cut, resume = data.index(PSB, len(data) // 3), len(data) // 2
    perf = encoded.sideband()
    perf.add(AUX, struct.pack("<QQQ", 0, cut, 1), flow.pid, flow.pid)
    encoded.add_pt(perf, 0, data[:cut] + data[resume:])
    trace = imported(perf.write(tmp_path / "perf.data"))
    view = report(trace, "insn")
    assert view["lost"] == 1 and not view.get("notes")
    ips = [ip for _, ip in decoded(trace)]
    common = len(os.path.commonprefix([ips, truth]))
    assert 0 < common < len(ips) < len(truth)
    assert_same(ips[common:], truth[common - len(ips) :])


def test_overlapping_snapshots_count_once(flow, tmp_path):
    encoded = Encoded(flow, tmp_path, cpus=1, psb=256)
    data = encoded.streams[0]
    perf = encoded.sideband(snapshot=True)
    encoded.add_pt(perf, 0, data[: len(data) * 2 // 3])
    encoded.add_pt(perf, 0, data[len(data) // 3 :])
    assert_same(decoded(imported(perf.write(tmp_path / "perf.data"))), true_pairs(encoded))


def test_a_snapshot_older_than_its_switches_goes_to_no_thread(flow, tmp_path):
    encoded = Encoded(flow, tmp_path, cpus=1, psb=1, turn=300)
    _, _, _, first = next(switch for switch in encoded.switches if switch[1] != flow.pid)
    encoded.switches = [switch for switch in encoded.switches if switch[3] >= first]
    trace = imported(encoded.write(tmp_path / "perf.data", 1 << 30, snapshot=True))
    known = [(tid, ip) for _, tid, ip, time in encoded.truth() if time >= Clock().time(first)]
    assert_same(decoded(trace), known)
    assert "older than the switches" in report(trace, "insn")["notes"][0]


@pytest.mark.parametrize("turn", [3000, 100], ids=["few switches", "switches inside it"])
def test_code_that_is_missing_costs_little_more_than_itself(tmp_path, turn):
    need("sqlite3")
    query = (
        "with recursive n(i) as (select 1 union all select i+1 from n) select max(hex(i)) from n"
    )
    stepped = Stepped(tmp_path, "sqlite3", ":memory:", query, limit=20000, skip_ms=50)
    encoded = Encoded(stepped, tmp_path, psb=1 << 20, compress=0, turn=turn)
    trace = imported(encoded.write(tmp_path / "perf.data", without="libc.so"))
    start, size = next(mapping[:2] for mapping in stepped.mappings if "libc.so" in mapping[3])
    outside = [pair for pair in true_pairs(encoded) if not 0 <= pair[1] - start < size]
    assert len(outside) < encoded.count
    assert_same(decoded(trace), outside)
    assert "code that the trace does not hold" in report(trace, "insn")["notes"][0]


def test_address_filter(flow, tmp_path):
    symbols = map(str.split, run("nm", "-S", workload("pt_flow")).stdout.splitlines())
    address, size = next((int(s[0], 16), int(s[1], 16)) for s in symbols if s[-1] == "tail_callee")
    base = next(start - offset for start, _, offset, path in flow.mappings if "pt_flow" in path)
    encoded, trace = flow_trace(flow, tmp_path, start=base + address, end=base + address + size)
    assert_same(decoded(trace), true_pairs(encoded))
    for view in "insn", "calls":
        rows = report(trace, view)["rows"]
        assert [(row["function"], row["calls"]) for row in rows] == [("tail_callee", 7)]


def assemble(path, source, *flags):
    link = ["gcc", "-xassembler", "-nostdlib", "-static", "-Wl,--build-id=none", "-o", path, "-"]
    run(*link, *flags, input=".globl _start\n_start: " + source)
    return path


def packets(ip, mode, *taken):
    """Tracing starts at ip, takes or skips some branches, and ends at a system call."""
    bits = int("1" + "".join(map(str, taken)) + "0", 2)
    start = b"\x02\x23\x99" + bytes([mode]) + b"\x71" + ip.to_bytes(6, "little")
    return PSB + start + bytes([bits, 1])


def test_32_bit_code(tmp_path):
    # As 64-bit code, inc and dec would be prefixes, and the load four bytes longer.
    source = "mov $2,%ecx; 1: call f; dec %ecx; jnz 1b; int $0x80\n"
    source += ".type f,@function; f: inc %ebx; mov 0x1234,%eax; ret; .size f,.-f\n"
    program = assemble(tmp_path / "old", source, "-m32", "-Wl,-Ttext=0x401000")
    pid = 1 << 22  # No process has it; perf would look for files in a live one's mounts.
    perf = PerfData(timed=False)
    perf.pt_info()
    perf.comm(pid, pid, "old")
    perf.mmap(pid, 0x401000, 0x1000, 0x1000, program)
    perf.pt(packets(0x401000, 2, 1, 1, 1, 0), tid=pid)
    path = perf.write(tmp_path / "perf.data")
    truth = [(pid, 0x401000 + offset) for offset in [0, *[5, 15, 16, 21, 10, 11] * 2, 13]]
    assert decoded(path) == perf_decodes(exported(path)) == truth
    assert [e["instruction"] for e in dump(path, "--kind", "insn")[2:7:3]] == ["inc ebx", "dec ecx"]
    for view in "insn", "calls":
        assert rows_by("function", path, view)["f"]["calls"] == 2


def test_stored_code_that_loops_for_ever_makes_up_few_instructions(tmp_path):
    """The packets are of other code, which branched. This needs none, and never comes to one."""
    program = assemble(tmp_path / "loop", "nop; jmp 1f; 1: nop; jmp _start", "-Wl,-Ttext=0x401000")
    perf = PerfData(timed=False)
    perf.pt_info()
    perf.comm(7, 7, "loop")
    perf.mmap(7, 0x401000, 0x1000, 0x1000, program)
    perf.pt(packets(0x401000, 1, 1, 0), tid=7)
    trace = imported(perf.write(tmp_path / "perf.data"))
    assert 4 <= len(decoded(trace)) <= 12
    assert "did not fit the stored code" in report(trace, "insn")["notes"][0]


def test_system_call_and_interrupt_into_kernel_addresses(tmp_path):
    """The code there is a file's, since perf.data has none of the kernel's."""
    function = ".type {0},@function; {0}: {1}; .size {0},.-{0}\n".format
    user = function("main", "syscall; nop; nop; syscall")
    kernel = function("entry", "sysretq") + function("irq", "iretq")
    base = 0xFFFFFFFF81000000
    perf = PerfData(timed=False)
    perf.pt_info()
    perf.comm(7, 7, "both")
    perf.mmap(7, 0x401000, 0x1000, 0x1000, assemble(tmp_path / "user", user))
    perf.mmap(7, base, 0x1000, 0x1000, assemble(tmp_path / "kernel", kernel))
    pge, tip, fup = 0xD1, 0xCD, 0xDD
    path = [(pge, 0x401000), (tip, base), (tip, 0x401002), (fup, 0x401003), (tip, base + 3)]
    data = b"".join(struct.pack("<BQ", *packet) for packet in [*path, (tip, 0x401003)])
    perf.pt(PSB + b"\x02\x23\x99\x01" + data + b"\x01", tid=7)
    trace = perf.write(tmp_path / "perf.data")
    assert [ip for _, ip in decoded(trace)] == [
        0x401000,
        base,
        0x401002,
        base + 3,
        0x401003,
        0x401004,
    ]
    types = [branch["type"] for branch in dump(trace, "--branches")]
    assert types == ["syscall", "far_return", "interrupt", "far_return"]
    found = stacks_at_entry(trace)
    assert found == {"main": {"": 1}, "entry": {"main": 1}, "irq": {"main": 1}}
    assert report(trace, "insn")["instructions"] == 6


def test_more_mappings_than_libipt_has_sections(tmp_path):
    # 32-bit code is always left to libipt, even for counting.
    source = "mov $2,%ecx; 1: dec %ecx; jnz 1b; int $0x80\n"
    program = assemble(tmp_path / "old", source, "-m32", "-Wl,-Ttext=0x401000")
    perf = PerfData(timed=False)
    perf.pt_info()
    pids = range(1, 701)
    for pid in pids:
        for copy in range(100):
            perf.mmap(pid, (pid * 100 + copy) << 12, 0x1000, 0x1000, program)
        perf.pt(packets(pid * 100 << 12, 2, 1, 0), index=pid, tid=pid)
    path = perf.write(tmp_path / "perf.data")
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    view = json.loads(
        run(*one_cpu, BUILD / "tracectl", "report", "insn", "--json", "-i", path).stdout
    )
    assert view["instructions"] == 6 * len(pids)


def test_histogram_counts_each_instruction_at_objdumps_address(flow, tmp_path):
    encoded, trace = flow_trace(flow, tmp_path, turn=100)
    listing = run("objdump", "--disassemble=spin", workload("pt_flow")).stdout
    addresses = [int(address, 16) for address in re.findall(r"^ +(\w+):", listing, re.M)]
    base = next(start - offset for start, _, offset, path in flow.mappings if "pt_flow" in path)
    truth = Counter(ip - base for _, ip in true_pairs(encoded))
    view = report(trace, "histogram", "spin")
    assert [(int(row["address"], 16), row["samples"]) for row in view["rows"]] == [
        (address, truth[address]) for address in addresses
    ]
    assert (view["function_samples"], view["samples"]) == (6001, encoded.count)
    assert "'spin'?" in tracectl("report", "histogram", "spun", "-i", trace, status=1).stderr


def test_whole_cpus_with_different_programs_at_one_address(tmp_path):
    source = "mov $300,%ecx; 1: {} dec %ecx; jnz 1b; mov $60,%eax; xor %edi,%edi; syscall\n"
    programs, lines = {}, []
    for name, body in ("short", ""), ("long", "nop; call 2f; jmp 3f; 2: ret; 3:"):
        stepped = Stepped(tmp_path, assemble(tmp_path / name, source.format(body)))
        programs[stepped.pid] = stepped
        lines += [line for line in stepped.path.read_text().splitlines() if line[0] == "I"]
    stepped.path.write_text("\n".join(lines))
    encoded = Encoded(stepped, tmp_path, turn=50)
    perf = PerfData()
    perf.pt_info(switches=3)
    for pid, program in programs.items():
        perf.comm(pid, pid, program.name)
        perf.mmap(pid, *program.mappings[0])
    for cpu, pid, out, tsc in encoded.switches:
        # Each switch is to or from the idle task, and has a record for either side.
        for side, (own, other) in enumerate([(pid, 0), (0, pid)] if out else [(0, pid), (pid, 0)]):
            body, time = struct.pack("<II", other, other), Clock().time(tsc) + side
            perf.add(SWITCH_CPU_WIDE, body, own, own, time, cpu, misc=(1 - side) << 13)
    for index, data in encoded.streams.items():
        encoded.add_pt(perf, index, data)
    trace = imported(perf.write(tmp_path / "perf.data"))
    assert_same(decoded(trace), true_pairs(encoded))
    counts = {
        os.path.basename(r["object"]): r["instructions"] for r in report(trace, "insn")["rows"]
    }
    assert counts == {"short": 4 + 2 * 300, "long": 4 + 6 * 300}


def test_a_sample_shows_its_last_branches(flow, tmp_path):
    encoded = Encoded(flow, tmp_path, cpus=1, psb=256)
    data, truth = encoded.streams[0], encoded.truth()
    _, tid, ip, time = truth[-1]
    perf = encoded.sideband(sampled=True)
    perf.sample(flow.pid, tid, time, 0, ip, data[-600:])
    trace = imported(perf.write(tmp_path / "perf.data"))
    steps = [line.split() for line in flow.path.read_text().splitlines() if line[0] == "I"]
    steps = [(int(s[2], 16), int(s[3]), int(s[6], 16), s[4]) for s in steps if int(s[1]) == tid]
    taken = [(ip, to) for ip, size, to, kind in steps[:-1] if to != ip + size or kind in "1235"]
    for path in trace, exported(trace):
        (sample,) = [event for event in dump(path) if event["kind"] in ("sample", "insn")]
        shown = [(int(b["ip"], 16), int(b["target"], 16)) for b in sample["branches"]]
        assert shown == taken[:-33:-1]
    assert perf_decodes(exported(trace)).count((tid, taken[-1][1]))


def test_a_sample_leaves_out_the_thread_that_ran_before(flow, tmp_path):
    encoded = Encoded(flow, tmp_path, cpus=1, turn=300)
    truth = encoded.truth()
    _, tid, ip, time = truth[-1]
    last_other = max(i for i, row in enumerate(truth) if row[1] != tid)
    perf = encoded.sideband(sampled=True)
    perf.sample(flow.pid, tid, time, 0, ip, encoded.streams[0])
    trace = imported(perf.write(tmp_path / "perf.data"))
    assert_same(decoded(trace), true_pairs(encoded)[last_other + 1 :])
    assert report(trace, "insn")["instructions"] == len(truth) - last_other - 1


def test_damaged_pt_is_reported_and_the_rest_decoded(flow, tmp_path):
    encoded, data, truth = main_stream(flow, tmp_path)
    damaged = bytearray(data)
    for at in range(100, len(data) // 2, 97):
        damaged[at] = at % 256
    perf = encoded.sideband()
    encoded.add_pt(perf, 0, bytes(damaged))
    trace = imported(perf.write(tmp_path / "perf.data"))
    assert "instructions are missing" in report(trace, "insn")["notes"][0]
    assert_same([ip for _, ip in decoded(trace)][-1000:], truth[-1000:])


@pytest.mark.parametrize("timed, ratio", [(True, (308, 2)), (True, (0, 0)), (False, None)])
def test_trace_from_real_hardware(tmp_path, timed, ratio):
    """Any code of the right shape decodes it. Without times, the CPU's model is unknown too."""
    data = shared("dynamorio/pt.bin").read_bytes()
    source = "mov $1,%eax; mov $1,%edi; movabs $0,%rsi; mov $6,%edx; syscall\n"
    source += "mov $60,%eax; mov $0,%edi; syscall\n"
    program = assemble(tmp_path / "hello", source)
    pid = 0x36AF7
    perf = PerfData(
        timed, ids=(0x365, 0x371), features={CPUID: "GenuineIntel,6,85,4"} if timed else {}
    )
    if timed:
        conversion = struct.unpack_from(
            "<3Q", shared("dynamorio/secondary.sideband.pevent").read_bytes(), 8
        )
        perf.pt_info(Clock(*conversion), ratio=ratio)
        perf.records.append(shared("dynamorio/primary.sideband.pevent").read_bytes())
        perf.mmap(pid, 0x401000, 0x1000, 0x1000, program, time=0x4EC21F917C000)
        perf.pt(data, cpu=9)
    else:
        perf.pt_info()
        perf.mmap(pid, 0x401000, 0x1000, 0x1000, program)
        perf.pt(data, tid=pid)
    path = perf.write(tmp_path / "perf.data")
    events = dump(path, "--kind", "insn")
    offsets = [0, 5, 10, 20, 25, 27, 32, 37]
    assert [(e["tid"], int(e["ip"], 16)) for e in events] == [(pid, 0x401000 + n) for n in offsets]
    view = report(path, "insn")
    assert (view["instructions"], view.get("notes") or None) == (8, None)
    assert [row["function"] for row in view["rows"]] == ["_start"]
    if ratio == (308, 2):
        # Between the program's last mapping and its exit, as the kernel recorded them.
        assert all(0x4EC21F917E07D < e["time_ns"] < 0x4EC21F9199F91 for e in events)
