"""Machines that this one is not, by mock files of sysfs that only the test's processes see.

The kernel is still this machine's: its software events stand in for a PMU's.
"""

import json
import os
import re

import pytest
from support import service
from support.harness import (
    TRACECTL,
    TRACERD,
    daemon,
    dump,
    need,
    needs_root,
    recording,
    report,
    run,
    running,
    tell,
    tracectl,
    unsanitized,
    wait_until,
    workload,
)

pytestmark = [
    needs_root,
    pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1"),
]
CPUS, PMUS = "/sys/devices/system/cpu", "/sys/bus/event_source/devices"
MIB = 2**20


def mocked(directory, files):
    """The start of a command for which each path has that text, or that dictionary of files."""
    need("unshare")
    script = ""
    for index, (path, content) in enumerate(files.items()):
        mock = directory / f"mock{index}"
        for name, text in ({"": content} if isinstance(content, str) else content).items():
            (mock / name).parent.mkdir(parents=True, exist_ok=True)
            (mock / name).write_text(text + "\n")
        script += f"mount --bind {mock} {path} && "
    return "unshare", "--mount", "sh", "-c", script + 'exec "$@"', "sh"


def mapped_sizes(pid, name):
    spans = re.findall(rf"^(\w+)-(\w+) .*{name}", service.proc_text(pid, "maps"), re.MULTILINE)
    return [int(end, 16) - int(start, 16) for start, end in spans]


def collector_below(process):
    family = service.descendants(process.pid)
    return next(pid for pid in family if service.status_field(pid, "Name") == "tracer-collect")


@pytest.mark.parametrize("options, rings", [([], 2), (["-C", 1], 1)])
def test_only_online_cpus_get_buffers(tmp_path, trace, options, rings):
    machine = mocked(tmp_path, {f"{CPUS}/possible": "0-239", f"{CPUS}/online": "0-1"})
    command = TRACECTL, "record", "-o", trace, "-e", "syscalls", *options
    with running(*machine, *command, "--", workload("obedient")) as client:
        tell(client, "ids")
        largest = max(mapped_sizes(collector_below(client), "bpf-map"))
        client.stdin.close()
        assert client.wait() == 0
    assert largest // MIB == rings * 8


def test_a_cpu_that_was_offline_at_the_start_shares_a_buffer(tmp_path, trace):
    machine = mocked(tmp_path, {f"{CPUS}/online": "0"})
    script = " & ".join(
        f"echo calls 20000 | taskset -c {cpu} {workload('obedient')}" for cpu in (0, 1)
    )
    options = "-o", trace, "-e", "syscalls", "--syscalls", service.MARKER
    run(*machine, TRACECTL, "record", *options, "--", "sh", "-c", script + "; wait")
    calls = dump(trace, "--kind", "syscall")
    for cpu in 0, 1:
        numbers = [int(str(call["args"][1]), 0) for call in calls if call["cpu"] == cpu]
        assert numbers == list(range(1, 20001))


def reckoned_mib(machine, tmp_path):
    """What a user's default recording counts for, by the refusal of it."""
    config = service.write_config(tmp_path, "[daemon]\nmemory_per_user = 1M\n")
    with service.machine_with() as host:
        socket = host.home / "mock.sock"
        places = "--socket", socket, "--state-dir", tmp_path, "--config", config
        host.server.env["TRACER_SOCKET"] = str(socket)
        with running(*machine, TRACERD, *places), host.target(service.ALICE) as target:
            wait_until(
                lambda: not tracectl("status", env=host.server.env, status=None).returncode,
                "tracerd",
            )
            os.chown(socket, 0, service.MEMBERS)
            refusal = host.refusal(service.ALICE, "record", "-p", target.pid)
    return int(re.search(r"would take (\d+) MiB", refusal)[1])


def test_a_users_memory_is_reckoned_at_what_the_kernel_maps(tmp_path, trace):
    with daemon(tmp_path) as server, service.obedient() as target:
        with recording(trace, "-p", target.pid, env=server.env):
            collector = collector_below(server)
            held = sum(mapped_sizes(collector, "perf_event"))
            held += max(mapped_sizes(collector, "bpf-map"))
    machine = mocked(tmp_path, {f"{CPUS}/possible": "0-255"})
    assert held // MIB <= reckoned_mib(machine, tmp_path) - 64 <= 1.02 * held / MIB + 1


def test_a_users_memory_with_256_cpus(tmp_path):
    """As tracer.conf(5) has it: 1M and 29% for each CPU, 1M for its mappings, and small change."""
    machine = mocked(tmp_path, {f"{CPUS}/possible": "0-255", f"{CPUS}/online": "0-255"})
    assert 0 <= reckoned_mib(machine, tmp_path) - (64 + 256 * 2.29) < 16


SOFTWARE, FAULTS, MINOR, MAJOR, DUMMY = "1", "event=0x2", "event=0x5", "event=0x6", "event=0x9"
BIG = {"type": SOFTWARE, "events/mem-loads": MINOR + ",ldlat=3", "events/mem-stores": MAJOR}
LED = {**BIG, "events/mem-loads-aux": DUMMY}
SMALL = {"type": SOFTWARE, "events/mem-loads": FAULTS + ",ldlat=3", "events/mem-stores": MAJOR}
PROCESSORS = {
    "ice lake": {"cpu": BIG},
    "sapphire rapids": {"cpu": LED},
    "alder lake": {"cpu_core": {**LED, "cpus": "0"}, "cpu_atom": {**SMALL, "cpus": "1-8191"}},
}
TOUCH = """
import ctypes, mmap, os
for cpu in 0, 1:
    os.sched_setaffinity(0, {cpu})
    memory = mmap.mmap(-1, 100 * mmap.PAGESIZE)
    globals()[f"kept{cpu}"] = memory
    print(ctypes.addressof(ctypes.c_char.from_buffer(memory)))
    memory[:: mmap.PAGESIZE] = b"x" * 100
"""


def opened_loads(log):
    """By CPU: the last event that was opened with a latency threshold, and its leader's."""
    pattern = r"config=PERF_COUNT_SW_(\w+).*config1=(\w+).*}, -1, (\d+), (-?\d+), \S+ = (\d+)"
    by_fd, loads = {"-1": None}, {}
    for event, threshold, cpu, leader, fd in re.findall(pattern, log.read_text()):
        by_fd[fd] = event
        if int(threshold, 0) == 3:
            loads[int(cpu)] = event, by_fd[leader]
    return loads[0], loads[1]


@unsanitized("LeakSanitizer cannot run under strace")
@pytest.mark.parametrize(
    "processor, first, second",
    [
        ("ice lake", ("PAGE_FAULTS_MIN", None), ("PAGE_FAULTS_MIN", None)),
        ("sapphire rapids", ("PAGE_FAULTS_MIN", "DUMMY"), ("PAGE_FAULTS_MIN", "DUMMY")),
        ("alder lake", ("PAGE_FAULTS_MIN", "DUMMY"), ("PAGE_FAULTS", None)),
    ],
)
def test_loads_are_opened_as_each_core_lists_them(tmp_path, trace, processor, first, second):
    need("strace")
    pmus = PROCESSORS[processor]
    files = {f"{pmu}/{name}": text for pmu in pmus for name, text in pmus[pmu].items()}
    log = tmp_path / "opens"
    strace = "strace", "-f", "-v", "--seccomp-bpf", "-z", "-e", "perf_event_open", "-o", log
    command = TRACECTL, "record", "-o", trace, "-e", "memory", "-c", 1
    machine = mocked(tmp_path, {PMUS: files})
    done = run(*machine, *strace, *command, "--", "/usr/bin/python3", "-S", "-c", TOUCH)
    assert opened_loads(log) == (first, second)
    seen = {(event["cpu"], int(str(event["addr"]), 0)) for event in dump(trace, "--kind", "access")}
    page = os.sysconf("SC_PAGESIZE")
    for cpu, start in enumerate(map(int, done.stdout.split())):
        assert {(cpu, start + index * page) for index in range(100)} <= seen
    assert report(trace, "info")["lost"] == 0


def test_the_list_of_tracepoints_is_tracefs_own(tmp_path):
    need("unshare")
    script = f"mount -t tracefs none {tmp_path} && cat {tmp_path}/available_events"
    kernels = run("unshare", "--mount", "sh", "-c", script).stdout.split()
    rows = json.loads(tracectl("events", "--json", "s*:*").stdout)["rows"]
    wanted = sorted((name for name in kernels if name[0] == "s"), key=lambda n: n.split(":"))
    assert [row["name"] for row in rows] == wanted and "sched:sched_switch" in wanted
