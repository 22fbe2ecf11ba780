"""-e heap and `report heap`, against the workloads' own ledgers and Valgrind."""

import collections
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.attach_checks import code_of, needs_agent
from support.harness import (
    SANITIZER,
    TRACECTL,
    dump,
    need,
    needs_root,
    record,
    recording,
    redis,
    report,
    run,
    running,
    tell,
    tracectl,
    wait_until,
    workload,
)
from support.service import helper_of

pytestmark = needs_root

MIB = 1 << 20
EXACT = ("-e", "heap", "--heap-interval", "1")
LEDGER_KEYS = ("allocs", "bytes", "live_allocs", "live_bytes")
ALLOCATORS = dict(
    jemalloc="libjemalloc.so.2",
    tcmalloc="libtcmalloc_minimal.so.4",
    mimalloc="libmimalloc.so.[0-9]",
)
CASES = workload("heap_cases")
ATTACHED = [pytest.param("agent", marks=needs_agent), "uprobes"]
UNBOUNDED = ("--heap-overhead", "100")
GAP = "what it allocates until then is not counted"


@pytest.fixture(params=["glibc", *ALLOCATORS])
def allocator(request):
    """An environment that selects it."""
    if request.param == "glibc":
        return dict(os.environ)
    found = list(Path("/usr/lib").glob(f"*-linux-gnu/{ALLOCATORS[request.param]}"))
    if not found:
        pytest.skip(f"{request.param} is not installed")
    if SANITIZER:
        pytest.skip("not under a sanitizer: it must come before a preloaded allocator")
    return {**os.environ, "LD_PRELOAD": str(found[0])}


def totals(trace, *args):
    """The ledger's four figures, by the allocator's direct caller."""
    heap = report(trace, "heap", *args)
    assert heap["lost"] == 0 and heap["complete"]
    sums = collections.defaultdict(lambda: [0] * len(LEDGER_KEYS))
    for row in heap["rows"]:
        name = row["stack"][0]
        sums[name] = [total + row[key] for total, key in zip(sums[name], LEDGER_KEYS)]
    return sums


def assert_equals_ledger(trace, lines):
    ledger = {name: list(map(int, rest)) for name, *rest in map(str.split, lines)}
    assert len(ledger) == 7 and all(all(figures) for figures in ledger.values())
    found = totals(trace)
    assert {name: found[name] for name in ledger} == ledger


def only_row(trace, function):
    (row,) = [row for row in report(trace, "heap")["rows"] if row["stack"][0] == function]
    return row


def test_launched_exact_equals_the_ledger(trace, allocator):
    done = record(trace, *EXACT, "--", workload("heap_ledger"), 2000, env=allocator)
    assert_equals_ledger(trace, done.stdout.splitlines())


def allocators_are_probed(pid):
    """Whether posix_memalign, whose probe comes with the last, starts with a breakpoint."""
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        if re.search(r" 00000000 .*/lib(c|\w+malloc\w*)\.so", line):
            symbols = run("nm", "-D", line.split()[-1]).stdout
            offset = int(re.search(r"(\w+) \w posix_memalign\b", symbols)[1], 16)
            with open(f"/proc/{pid}/mem", "rb") as memory:
                if os.pread(memory.fileno(), 1, int(line.split("-")[0], 16) + offset) != b"\xcc":
                    return False
    return True


def attach_to_ledger(trace, allocator, method):
    with running(workload("heap_ledger"), 40, "wait", env=allocator) as target:
        target.stdout.readline()
        before = code_of(target.pid)
        with recording(trace, *EXACT, "--heap-method", method, "--buffer", "16M", "-p", target.pid):
            assert code_of(target.pid) != before
            lines = [tell(target), *iter(lambda: target.stdout.readline().strip(), "done")]
        assert_equals_ledger(trace, lines)
        wait_until(lambda: code_of(target.pid) == before, "the probes to go")


@pytest.mark.parametrize("method", ATTACHED)
def test_attached_exact_equals_the_ledger_and_leaves_nothing(trace, allocator, method):
    attach_to_ledger(trace, allocator, method)


def test_uprobes_follow_an_exec_in_a_child_into_another_allocator(trace, allocator):
    script = f"read go; {workload('heap_ledger')} 40 wait; true"
    with running(
        "sh", "-c", f"export LD_PRELOAD={allocator.get('LD_PRELOAD', '')}; {script}"
    ) as sh:
        with recording(
            trace, *EXACT, "--heap-method", "uprobes", "--buffer", "16M", "-p", sh.pid
        ) as client:
            assert tell(sh) == "ready"
            child = run("pgrep", "-P", sh.pid).stdout.strip()
            wait_until(lambda: allocators_are_probed(child), "the child's probes")
            lines = [tell(sh), *iter(lambda: sh.stdout.readline().strip(), "done")]
    assert_equals_ledger(trace, lines)
    is_new = "LD_PRELOAD" in allocator
    assert (GAP in client.messages) == is_new
    assert (GAP in tracectl("report", "heap", "-i", trace).stderr) == is_new


@pytest.mark.parametrize("method", ATTACHED)
def test_probes_outlast_the_main_thread(trace, method):
    with running(CASES, "orphan", "wait") as target:
        target.stdout.readline()
        with recording(trace, *EXACT, "--heap-method", method, "-p", target.pid):
            assert tell(target) == "alone"
            assert tell(target) == "done"
    assert totals(trace)["in_child"] == [1, 555, 1, 555]


@pytest.mark.parametrize("method", ATTACHED)
def test_a_failed_realloc_when_attached(trace, method):
    with running(CASES, "figures", "wait") as target:
        target.stdout.readline()
        with recording(trace, *EXACT, "--heap-method", method, "-p", target.pid):
            tell(target)
    assert totals(trace)["unresized"] == [1, 77, 1, 77]


@pytest.mark.parametrize("way", ["command", "child"])
def test_a_32_bit_program_is_not_passed_over_in_silence(trace, tmp_path, way):
    need("cc")
    program = tmp_path / "narrow"
    if run("cc", "-m32", "-xc", "-", "-o", program, input="int main(){}", status=None).returncode:
        pytest.skip("gcc-multilib is not installed")
    command = [program] if way == "command" else ["sh", "-c", f"{program}; true"]
    assert "32-bit" in record(trace, *EXACT, "--", *command).stderr


def test_a_static_command_takes_uprobes_from_its_first_allocation(trace):
    done = record(trace, *EXACT, "--buffer", "16M", "--", workload("heap_ledger_static"), 40)
    assert GAP not in done.stderr
    assert_equals_ledger(trace, done.stdout.splitlines())


def test_a_static_child_is_not_passed_over_in_silence(trace):
    done = record(trace, *EXACT, "--", "sh", "-c", f"{workload('heap_ledger_static')} 1; true")
    assert re.search(r"heap of heap_ledger_sta \(pid \d+\) was not followed", done.stderr)


def test_totals_equal_valgrinds(trace):
    need("valgrind")
    command = [workload("heap_ledger"), 100]
    said = run("valgrind", "--run-libc-freeres=no", *command).stderr.replace(",", "")
    live = re.search(r"in use at exit: (\d+) bytes in (\d+) blocks", said)
    record(trace, *EXACT, "--", *command)
    rows = report(trace, "heap")["rows"]
    assert sum(row["live_allocs"] for row in rows) == int(live[2])
    assert sum(row["allocs"] for row in rows) == int(re.search(r"(\d+) allocs", said)[1])
    # A thread's table of TLS blocks has an entry of 16 bytes for the preload library.
    tables = sum(row["live_allocs"] for row in rows if "_dl_allocate_tls" in str(row["stack"]))
    assert sum(row["live_bytes"] for row in rows) == int(live[1]) + 16 * tables


OPERATORS = dict(new_object=8, new_array=100, new_nothrow=4, new_aligned=128, new_large=100000)


@pytest.mark.parametrize("way", ["launched", *ATTACHED])
def test_new_and_delete_count_once_and_can_still_throw(trace, allocator, way):
    if way == "launched":
        record(trace, *EXACT, "--", workload("heap_operators"), env=allocator)
    else:
        with running(workload("heap_operators"), env=allocator) as target:
            target.stdout.readline()
            with recording(trace, *EXACT, "--heap-method", way, "-p", target.pid):
                assert tell(target) == "done"
    found = totals(trace)
    for name, size in OPERATORS.items():
        assert found[name] == [100, 100 * size, 1, size], name


def test_a_cxx_runtime_that_is_loaded_privately(trace):
    """The library then has no next operator new to call."""
    script = (
        "import ctypes; ctypes.CDLL('libstdc++.so.6'); new = ctypes.CDLL(None)._Znwm;"
        "assert new(123457)"
    )
    record(trace, *EXACT, "--", sys.executable, "-S", "-c", script)
    rows = report(trace, "heap", "--native")["rows"]
    (row,) = [row for row in rows if row["max_size"] == 123457]
    assert row["live_allocs"] == 1 and "Py_BytesMain" in row["stack"]


@pytest.mark.parametrize("method", ["preload", "uprobes"])
def test_sampled_estimates_are_within_a_tenth(trace, method):
    """At 2 GiB a site, a tenth is six standard deviations."""
    if method == "preload":
        record(trace, "-e", "heap", "--", CASES, "volumes")
    else:
        with running(CASES, "volumes", "wait") as target:
            target.stdout.readline()
            with recording(trace, "-e", "heap", *UNBOUNDED, "--buffer", "32M", "-p", target.pid):
                tell(target)
    found = totals(trace)
    for name, allocs in dict(small_blocks=131072, large_blocks=2048).items():
        assert found[name] == pytest.approx([allocs, 2048 * MIB, 0, 0], rel=0.1), name
    assert found["mixed_blocks"][1::2] == pytest.approx([2048 * MIB, 1000 * MIB], rel=0.1)


@pytest.mark.parametrize("interval", ["1", "512k"])
def test_a_leak_ranks_before_a_larger_cache(trace, interval):
    with running(CASES, "leak") as target:
        target.stdout.readline()
        options = ["-e", "heap", "--heap-interval", interval, *UNBOUNDED, "--buffer", "32M"]
        with recording(trace, *options, "-p", target.pid):
            assert tell(target) == "done"
    heap = report(trace, "heap")
    leak, cache = heap["rows"][:2]
    assert leak["stack"][:2] == ["xmalloc", "forget_session"]
    assert leak["caller"] == "forget_session"
    assert cache["caller"] == "fill_cache" and cache["live_bytes"] > leak["live_bytes"]
    assert 32 * MIB <= heap["prior_bytes"] < 34 * MIB
    assert "predates the attach" in tracectl("report", "heap", "-i", trace).stdout
    assert report(trace, "heap", "--wrapper", "forget_*")["rows"][0]["caller"] == "leak"


def test_the_figures_of_a_stack(trace):
    two_cpus = int(record(trace, *EXACT, "--", CASES, "figures").stdout)
    scratch, spike, moved = (only_row(trace, name) for name in ("scratch", "spike", "moved"))
    assert [scratch[f"{which}_size"] for which in ("min", "mean", "max")] == [10, 55, 100]
    assert (scratch["temporary"], scratch["overlapped"], scratch["migrated"]) == (10, 0, 0)
    assert (scratch["same_alloc_cpu"], scratch["same_free_cpu"]) == (9, 9)
    assert (spike["peak_bytes"], spike["live_bytes"], spike["overlapped"]) == (10 * MIB, 0, 9)
    assert (moved["peak_bytes"], moved["temporary"], moved["migrated"]) == (0, 0, 10 * two_cpus)
    assert 20e6 <= moved["min_lifetime_ns"] <= moved["mean_lifetime_ns"] <= moved["max_lifetime_ns"]
    assert totals(trace)["unresized"] == [1, 77, 1, 77], "a failed realloc changes nothing"

    timeline = report(trace, "heap", "--by", "time")["rows"]
    assert max(row["live_bytes"] for row in timeline) == report(trace, "heap")["peak_bytes"]
    verbose = tracectl("report", "heap", "-i", trace, "--verbose").stdout
    assert "in 10 blocks: least 10 B, mean 55 B, largest 100 B" in verbose
    oneline = tracectl("report", "heap", "-i", trace, "--oneline").stdout
    assert len([line for line in oneline.splitlines() if "scratch" in line]) == 1


def test_a_stack_that_needs_a_capture_is_whole_from_the_first_moment(trace):
    for _ in range(20):  # The command races with the writer's first round.
        record(trace, *EXACT, "--", CASES, "signals")
        assert "main" in only_row(trace, "in_handler")["stack"]


def test_fork_exec_and_signal_handlers(trace):
    record(trace, *EXACT, "--", CASES, "family")
    found = totals(trace)
    assert found["in_parent"] == [1, 100, 1, 100]
    assert found["in_child"] == [20, 4000, 20, 4000]
    assert found["in_handler"] == [10, 330, 10, 330]
    assert {"raise", "main"} <= {
        name.lstrip("_GI") for name in only_row(trace, "in_handler")["stack"]
    }


def test_forked_workers_are_sampled_independently(trace):
    """With one draw for all, the estimate is 0 or 1,107 MiB. 15% is six standard deviations."""
    record(trace, "-e", "heap", "--", CASES, "workers")
    assert totals(trace)["in_child"][1] == pytest.approx(600 * MIB, rel=0.15)


def test_a_wrong_unwind_table_cuts_the_stack_and_spares_the_program(trace):
    record(trace, *EXACT, "--", CASES, "wrong-table")
    for site in ("in_fiber", "in_handler"):
        assert only_row(trace, site)["stack"][-1] == "[truncated]"


@pytest.mark.parametrize("when", ["before the exec", "in main"])
def test_a_seccomp_filter_that_kills_finds_no_reason_to(trace, when):
    confined = workload("heap_confined")
    command = [confined, "exec"] if when == "before the exec" else [confined]
    assert run(*command).stdout == "done\n"
    assert record(trace, *EXACT, "--", *command).stdout == "done\n"
    found = totals(trace)
    assert found["in_thread"] == found["in_child"] == [300000, 2400000, 0, 0]
    assert found["deep_down"] == [1, 99, 1, 99]


def test_a_library_that_binds_to_libc_first(trace, tmp_path, allocator):
    library = tmp_path / "leaky.so"
    source = """#include <stdlib.h>
        void *volatile kept;
        void leak(void) { for (int i = 0; i < 200; i++) free(malloc(5)), kept = malloc(77777); }"""
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", library, input=source)
    script = f"import ctypes, os; ctypes.CDLL({str(library)!r}, os.RTLD_DEEPBIND).leak()"
    record(trace, *EXACT, "--", sys.executable, "-S", "-c", script, env=allocator)
    assert totals(trace)["leak"] == [400, 200 * 77782, 200, 200 * 77777]


def test_an_exact_heap_waits_for_a_recorder_that_is_held_up(trace):
    """Each new Python stack is copied through the kernel's buffer, which they would overfill."""
    script = "print(flush=True); input(); import json, ctypes, decimal, unittest"
    argv = TRACECTL, "record", "-o", trace, *EXACT, "--", sys.executable, "-c", script
    with running(*argv) as client:
        client.stdout.readline()
        collector = helper_of(client, "tracer-collect")
        os.kill(collector, signal.SIGSTOP)
        print(file=client.stdin, flush=True)
        time.sleep(1)
        os.kill(collector, signal.SIGCONT)
        assert client.wait() == 0
    assert report(trace, "heap")["lost"] == 0


def test_deep_stacks_and_fibers(trace):
    record(trace, *EXACT, "--", CASES, "odd-stacks")
    rows = report(trace, "heap")["rows"]
    whole, cut = sorted((row["stack"] for row in rows if row["stack"][0] == "at_depth"), key=len)
    assert whole.count("descend") == 1001 and "main" in whole and "[truncated]" not in whole
    assert cut[-1] == "[truncated]"
    assert only_row(trace, "in_fiber")["stack"][:2] == ["in_fiber", "fiber"]


def test_a_command_in_its_own_pid_namespace(trace):
    need("unshare")
    done = record(trace, *EXACT, "--", "unshare", "--pid", "--fork", workload("heap_ledger"), 10)
    assert_equals_ledger(trace, done.stdout.splitlines())


def test_a_ring_that_has_dropped_its_start_still_knows_the_live_heap(trace):
    record(trace, *EXACT, "--ring", "1M", "--", CASES, "flood", input="\n")
    row = only_row(trace, "scratch")
    assert row["allocs"] < 1000000
    assert row["live_allocs"] == 1000
    assert row["live_bytes"] == sum(16 + i % 64 for i in range(0, 1000000, 1000))


def test_the_command_outlives_a_killed_recorder(trace):
    argv = [TRACECTL, "record", "-o", trace, *EXACT, "--", CASES, "flood"]
    with running(*argv, stderr=subprocess.DEVNULL) as client:
        assert client.stdout.readline() == "ready\n"
        client.send_signal(signal.SIGKILL)
        assert tell(client) == "ready"


def test_redis_with_jemalloc(trace, tmp_path):
    with redis(tmp_path) as server:
        with recording(trace, *EXACT, "--buffer", "16M", "-p", server.pid):
            run("redis-cli", "-s", server.socket, "setrange", "key", 5 * MIB, "x")
    largest = report(trace, "heap", "--sort", "live")["rows"][0]
    assert 5 * MIB < largest["live_bytes"] < 7 * MIB and "setrangeCommand" in largest["stack"]
    assert {event["kind"] for event in dump(trace, "--kind", "alloc,free")} == {"alloc", "free"}


@pytest.mark.parametrize(
    "options, complaint",
    [
        (["--heap-interval", "1"], "needs -e heap"),
        (["-e", "heap", "--heap-interval", "0"], "must be from 1"),
        (["-e", "heap", "--heap-method", "magic"], "--heap-method"),
    ],
)
def test_bad_options(trace, options, complaint):
    assert complaint in record(trace, *options, "--", "true", status=2).stderr
