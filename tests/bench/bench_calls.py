"""What --call costs: a call beside bpftrace's two probes, and attaching to many functions."""

import shutil
import time

from figures import Figure, alternate
from support.harness import record, recording, report, run, running, workload

CALLS = 30_000
FUNCTIONS = 1000


def call_cost(directory, first, function):
    """The kernel emulates a push, and single-steps most else, including every ret."""
    trace, program = directory / "calls.trc", shutil.copy(workload("call_shapes"), directory)
    loop = [program, first, CALLS]
    script = f"""uprobe:{program}:{function} {{ @began[tid] = nsecs; }}
        uretprobe:{program}:{function} {{ @ns = hist(nsecs - @began[tid]); }}"""
    peer = ["bpftrace", "-q", "-o", "/dev/null", "-e", script, "-c", " ".join(map(str, loop))]
    ns = alternate(
        3,
        native=lambda: float(run(*loop).stdout),
        ours=lambda: float(record(trace, "--call", function, "--", *loop).stdout),
        bpftrace=lambda: float(run(*peer).stdout),
    )
    added = [ns[name] - ns["native"] for name in ("ours", "bpftrace")]
    yield Figure(f"CPU time added to a call that starts with {first}", "ns", *added, at_most=1.25)
    (row,) = report(trace, "calls")["rows"]
    yield Figure("calls missed", "", CALLS - row["calls"], at_most=0)


def attach_cost(directory):
    trace, program = directory / "many.trc", directory / "many"
    numbers = range(FUNCTIONS)
    source = "".join(f"int many_{n}(int x) {{ return x + {n}; }}\n" for n in numbers)
    calls = "".join(f"many_{n}(0);" for n in numbers)
    source += f"#include <stdio.h>\nint main(void) {{ while (getchar() != EOF) {{ {calls}"
    source += 'puts("done"); fflush(stdout); } }'
    run("gcc", "-x", "c", "-", "-o", program, input=source)

    def attach_and_detach(target):
        start = time.monotonic()
        with recording(trace, "-p", target.pid, "--call", "many_*"):
            print(file=target.stdin, flush=True)
            target.stdout.readline()
        while probed(target):
            time.sleep(0.005)
        return time.monotonic() - start

    def probed(target):
        with open(f"/proc/{target.pid}/mem", "rb") as memory:
            memory.seek(last_entry)
            return memory.read(1) == b"\xcc"

    with running(program) as target:
        print(file=target.stdin, flush=True)
        target.stdout.readline()
        base = int(open(f"/proc/{target.pid}/maps").readline().split("-")[0], 16)
        symbols = map(str.split, run("nm", "--defined-only", program).stdout.splitlines())
        last_entry = base + max(int(at, 16) for at, _, name in symbols if "many_" in name)
        seconds = alternate(3, ours=lambda: attach_and_detach(target))["ours"]
    assert len(report(trace, "calls")["rows"]) == FUNCTIONS
    yield Figure("1,000 functions, from the command to detached", "s", seconds, at_most=1)


def measure(directory):
    yield from call_cost(directory, "push", "saves_a_register")
    yield from call_cost(directory, "test", "recurse")
    yield from attach_cost(directory)
