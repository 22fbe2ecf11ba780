"""What the benchmarks of a recording's cost share: the ways to record, their floors, CPU time."""

import contextlib
import os
import re
import statistics

from support.harness import running, tracectl, wait_until, workload
from support.service import descendants, proc_text

SYSCALL_HOOKS = ["sys_enter", "sys_exit"]
SCHED_HOOKS = [
    *("sched_switch", "sched_waking", "sched_exit_tp", "softirq_entry", "softirq_exit"),
    *("hrtimer_expire_entry", "hrtimer_expire_exit", "irq_handler_entry", "irq_handler_exit"),
]
DEFAULT_HOOKS = [*SYSCALL_HOOKS, *SCHED_HOOKS, "cpu=999", "faults", "sk_data_ready"]
FLIGHT_RECORDER = ["-e", "cpu,sched", "-F", 99, "--ring", "64M"]
FLIGHT_RECORDER_HOOKS = [*SCHED_HOOKS, "cpu=99"]


def cpu_ns(pids) -> int:
    """The scheduler's own account of every thread, which is finer than clock ticks."""
    total = 0
    for pid in pids:
        for tid in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                total += int(proc_text(pid, f"task/{tid}/schedstat").split()[0])
    return total


def memory_mb(pids) -> float:
    """Their share of what they map, but for the kernel's buffers, which count whole and once."""
    total, maps = 0, {}
    for pid in pids:
        for area in re.split(r"\n(?=[0-9a-f]+-)", proc_text(pid, "smaps")):
            if "bpf-map" not in area:
                field = "Size" if "[perf_event]" in area else "Pss"
                total += 1024 * int(re.search(rf"\n{field}:\s*(\d+)", area)[1])
        for fd in os.listdir(f"/proc/{pid}/fdinfo"):
            with contextlib.suppress(OSError):
                info = dict(re.findall(r"(\w+):\s*(\d+)", proc_text(pid, f"fdinfo/{fd}")))
                if "memlock" in info:
                    maps[info.get("map_id"), info.get("prog_id")] = int(info["memlock"])
    return (total + sum(maps.values())) / 2**20


@contextlib.contextmanager
def detached(tracerd, pid: int, *args):
    """A recording under the daemon. Gives all of Tracer's processes."""
    tracectl("record", "-p", pid, *args, "--detach", "bench", env=tracerd.env)
    yield [tracerd.pid, *descendants(tracerd.pid)]
    tracectl("stop", "bench", env=tracerd.env)
    wait_until(lambda: not descendants(tracerd.pid), "the recording's processes to end")


@contextlib.contextmanager
def empty_hooks(*hooks):
    """The floor: the kernel calls a program that does nothing on the same events."""
    with running(workload("empty_hooks"), *hooks) as holder:
        assert holder.stdout.readline() == "ready\n", "the empty hooks did not attach"
        yield


def median_and_error(values) -> tuple[float, float]:
    """The error is the half-width of a 95% interval, as a box plot's notch has it."""
    low, median, high = statistics.quantiles(values, n=4)
    return median, 1.57 * (high - low) / len(values) ** 0.5
