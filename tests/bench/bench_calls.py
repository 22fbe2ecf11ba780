"""What --call costs: a call beside uftrace and bpftrace, and attaching to many functions."""

import re
import shutil
import statistics
import time

from figures import Figure, alternate
from support.harness import record, recording, report, run, running, tell, workload

CALLS = 30_000
FUNCTIONS = 1000
UPROBES = ["--call-method", "uprobes"]
BURST, FLOOD = 50_000, 5_000_000  # The ring holds the first, and the writer paces the second.
LOOP = """#include <stdio.h>
    #include <time.h>
    volatile long sink;
    __attribute__((noipa)) long work(long n) { sink += n; sink ^= n; return sink; }
    __attribute__((noipa)) double now(void) { struct timespec t;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t); return t.tv_sec * 1e9 + t.tv_nsec; }
    int main(void) {
        for (long count; scanf("%ld", &count) == 1; fflush(stdout)) {
            double start = now();
            for (long i = 0; i < count; i++) work(i);
            printf("%f\\n", (now() - start) / count);
        } }"""


def patched_cost(directory):
    """uftrace starts the program and patches it with -P; ours attaches to it."""
    trace, program = directory / "patched.trc", directory / "loop"
    run("gcc", "-O2", "-xc", "-", "-o", program, input=LOOP)
    uftrace = ["uftrace", "record", "--no-libcall", "-P", "^work$", "-d", directory / "uftrace"]
    pauses = []

    def ours(target, calls):
        with recording(trace, "-p", target.pid, "--call", "work") as client:
            ns = float(tell(target, str(calls)))
        number, unit = re.search(r"longest pause was ([\d.]+) (\w+)", client.messages).groups()
        pauses.append(float(number) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit])
        return ns

    with running(program) as target, running(program) as untouched:
        for what, calls, rounds in ("a burst", BURST, 7), ("a flood", FLOOD, 3):
            ns = alternate(
                rounds,
                native=lambda: float(tell(untouched, str(calls))),
                ours=lambda: ours(target, calls),
                uftrace=lambda: float(run(*uftrace, program, input=f"{calls}\n").stdout),
            )
            added = [ns[name] - ns["native"] for name in ("ours", "uftrace")]
            yield Figure(
                f"CPU time that a patch adds to a call, in {what}", "ns", *added, at_most=1
            )
            (row,) = report(trace, "calls")["rows"]
            yield Figure("calls missed", "", calls - row["calls"], at_most=0)
        ns = alternate(
            15,
            detached=lambda: float(tell(target, str(FLOOD))),
            native=lambda: float(tell(untouched, str(FLOOD))),
        )
    yield Figure("a call after the detach", "ns", ns["detached"], ns["native"], at_most=1.05)
    yield Figure("the target's longest pause", "ms", statistics.median(pauses), at_most=5)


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
        ours=lambda: float(record(trace, "--call", function, *UPROBES, "--", *loop).stdout),
        bpftrace=lambda: float(run(*peer).stdout),
    )
    added = [ns[name] - ns["native"] for name in ("ours", "bpftrace")]
    yield Figure(
        f"CPU time that uprobes add to a call that starts with {first}", "ns", *added, at_most=1.25
    )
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
    yield from patched_cost(directory)
    yield from call_cost(directory, "push", "saves_a_register")
    yield from call_cost(directory, "test", "recurse")
    yield from attach_cost(directory)
