"""record --call and --trigger. Every workload must print what it does untraced."""

import os
import re
import shutil

import pytest
from support.harness import (
    ROOT,
    daemon,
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
from support.load_checks import children

pytestmark = needs_root
MS = 1_000_000
UPROBES = ["--call-method", "uprobes"]


@pytest.fixture
def shapes(tmp_path):
    """A copy, which no other test has mapped."""
    return shutil.copy(workload("call_shapes"), tmp_path)


@pytest.fixture
def plugin(tmp_path):
    path = tmp_path / "libplugin.so"
    source = "long plugin_work(long n) { return n * 3; }"
    run("gcc", "-O2", "-shared", "-fPIC", "-x", "c", "-", "-o", path, input=source)
    return path


@pytest.fixture
def server(shapes, plugin):
    with running(shapes, "serve", plugin) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def traced(trace, patterns, *command, **kwargs):
    options = [word for pattern in patterns.split() for word in ("--call", pattern)]
    assert record(trace, *options, "--", *command, **kwargs).stdout == run(*command).stdout
    assert report(trace, "calls")["lost"] == 0
    return rows_by("function", trace, "calls")


def counts(rows):
    return {name: (row["calls"], row["unreturned"]) for name, row in rows.items()}


def endings(trace, function):
    events = dump(trace, "--kind", "call")
    return [end for end in events if end["kind"] == "call_end" and end["function"] == function]


def test_a_running_process_gives_counts_arguments_results_and_nesting(trace, server):
    with recording(trace, "-p", server.pid, "--call", "outer_*", "--call", "leaf_add", "--stacks"):
        result = tell(server, "plain")
    assert tell(server, "plain") == result
    rows = rows_by("function", trace, "calls")
    assert counts(rows) == {"outer_sum": (100, 0), "leaf_add": (200, 0)}
    outer, leaf = rows["outer_sum"], rows["leaf_add"]
    assert outer["self_ns"] == outer["total_ns"] - leaf["total_ns"]
    durations = sorted(end["duration_ns"] for end in endings(trace, "outer_sum"))
    assert outer["p50_ns"] == pytest.approx(durations[49], rel=0.01)
    assert (outer["max_ns"], outer["total_ns"]) == (durations[-1], sum(durations))
    assert [end["ret"] for end in endings(trace, "outer_sum")] == [6 * (n + 16) for n in range(100)]
    inner = dump(trace, "--kind", "call")[1]
    assert [int(arg, 16) for arg in inner["args"]] == [0, 2**64 - 2, 3, 4, 5, 6]
    assert inner["stack"][:2] == ["leaf_add", "outer_sum"]
    tree = report(trace, "calls", "--tree")["rows"]
    assert [(row["function"], row["depth"]) for row in tree] == [("outer_sum", 0), ("leaf_add", 1)]
    lines = tracectl("dump", "-i", trace, "--kind", "call", "--args", 2).stdout.splitlines()
    assert lines[1].endswith("   leaf_add(0, -2) {") and "   } leaf_add = 16 <" in lines[2]


def stacks_sampled_under_a_probe(trace, source, probed, *flags):
    program = trace.with_name("probed")
    run("gcc", *flags, "-xc", "-", "-o", program, input=source)
    record(trace, "-e", "cpu", "-F", 9999, "--call", probed, *UPROBES, "--", program)
    return [event["stack"] for event in dump(trace, "--kind", "sample")]


def assert_whole(stacks, chain):
    for stack in stacks:
        names = [name for name in stack if name in chain]
        assert names == chain[len(chain) - len(names) :], stack
        assert "[truncated]" not in stack or not names, stack


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -fcf-protection"])
@pytest.mark.parametrize("probed", ["d", "c"])
def test_samples_taken_inside_a_probe_have_the_programs_stack(trace, flags, probed):
    source = """#include <time.h>
        volatile long sum;
        __attribute__((noipa)) void d(void) { sum++; }
        __attribute__((noipa)) void c(void) { d(), sum++; }
        __attribute__((noipa)) void b(void) { c(), sum++; }
        int main(void) { while (clock() < 200000) for (int i = 0; i < 1000; i++) b(); }"""
    stacks = stacks_sampled_under_a_probe(trace, source, probed, *flags.split())
    # Most fall in the trap after a return has been stepped, and so in the caller.
    assert sum(bool({"asm_exc_int3", "asm_exc_debug"} & set(stack)) for stack in stacks) > 100
    assert_whole(stacks, ["d", "c", "b", "main"])


def test_samples_taken_inside_a_threads_first_probe(trace):
    source = """#include <pthread.h>
        #include <time.h>
        void inner(void) {}
        void *outer(void *unused) { return inner(), unused; }
        int main(void) {
            for (pthread_t thread; clock() < 400000; pthread_join(thread, 0))
                pthread_create(&thread, 0, outer, 0);
        }"""
    stacks = stacks_sampled_under_a_probe(trace, source, "inner", "-O0")
    assert sum("asm_exc_int3" in stack for stack in stacks) > 20
    assert_whole(stacks, ["inner", "outer"])


def test_samples_taken_just_behind_a_probed_return(trace):
    source = r"""#include <sys/mman.h>
        #include <time.h>
        /* The store faults, and the byte before it is the probe on a return. */
        asm(".globl touch; .type touch, @function; touch: .cfi_startproc\n"
            "push $0; .cfi_def_cfa_offset 16; test %rdi, %rdi; jnz 1f\n"
            "pop %rax; .cfi_def_cfa_offset 8; ret; .cfi_def_cfa_offset 16\n"
            "1: movb $1, (%rdi); pop %rax; .cfi_def_cfa_offset 8; ret\n"
            ".cfi_endproc; .size touch, . - touch");
        void touch(char *page);
        int main(void) {
            char *page = mmap(0, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            while (clock() < 300000)
                touch(page), madvise(page, 4096, MADV_DONTNEED);
        }"""
    stacks = stacks_sampled_under_a_probe(trace, source, "touch", "-O0")
    assert sum({"asm_exc_page_fault", "touch"} <= set(stack) for stack in stacks) > 20
    assert_whole(stacks, ["touch", "main"])


def test_two_recordings_probe_one_function(trace, tmp_path, server):
    options, other = ["-p", server.pid, "--call", "outer_sum"], tmp_path / "other.trc"
    result = tell(server, "plain")
    with recording(trace, *options), recording(other, *options):
        assert tell(server, "plain") == result
    for each in (trace, other):
        assert counts(rows_by("function", each, "calls")) == {"outer_sum": (100, 0)}


def test_a_stripped_program_is_probed_by_its_debug_file(trace, shapes):
    run("objcopy", "--only-keep-debug", shapes, f"{shapes}.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={shapes}.debug", shapes)
    assert counts(traced(trace, "outer_sum", shapes, "plain")) == {"outer_sum": (100, 0)}
    with running(shapes, "serve") as server:
        server.stdout.readline()
        with recording(trace, "-p", server.pid, "--call", "outer_sum"):
            tell(server, "plain")
    assert counts(rows_by("function", trace, "calls")) == {"outer_sum": (100, 0)}


def test_recursion_counts_its_time_once(trace, shapes):
    row = traced(trace, "recurse", shapes, "recursion")["recurse"]
    assert row["calls"] == 2000 and row["total_ns"] == row["self_ns"] == row["max_ns"]
    assert [end["depth"] for end in endings(trace, "recurse")] == list(range(1999, -1, -1))


def test_a_tail_call_lasts_until_its_callee_returns(trace, shapes):
    rows = traced(trace, "tail_*", shapes, "tails")
    assert counts(rows) == {
        "tail_first": (2, 0),
        "tail_second": (2, 0),
        "tail_into_library": (1, 0),
    }
    assert rows["tail_first"]["total_ns"] >= rows["tail_second"]["total_ns"] >= 40 * MS
    assert [(end["ret"], end["depth"]) for end in endings(trace, "tail_second")] == [(5, 1), (7, 1)]
    assert endings(trace, "tail_into_library")[0]["how"] == "jumped"
    (note,) = report(trace, "calls")["notes"]
    assert note.startswith("Calls of tail_into_library ended in a tail call")


def test_loops_at_the_entry_conditional_tail_calls_and_data_among_code(trace, shapes):
    assert counts(traced(trace, "asm_*", shapes, "assembly")) == {
        "asm_loop": (1, 0),
        "asm_maybe_tail": (2, 0),
        "asm_callee": (2, 0),
        "asm_with_data": (1, 0),
    }
    assert [end["ret"] for end in endings(trace, "asm_maybe_tail")] == [1, 2]
    assert [end["depth"] for end in endings(trace, "asm_callee")] == [1, 0]


def test_a_cold_part_belongs_to_its_function(trace, shapes):
    assert "has_cold_part.cold" in run("nm", shapes).stdout
    assert counts(traced(trace, "has_cold*", shapes, "cold")) == {"has_cold_part": (100, 0)}
    assert endings(trace, "has_cold_part")[10]["ret"] == -31


def test_longjmp(trace, shapes):
    rows = traced(trace, "jumps_out jumped_over", shapes, "jumps")
    assert counts(rows) == {"jumps_out": (100, 50), "jumped_over": (100, 50)}
    assert {end["depth"] for end in endings(trace, "jumped_over")} == {0}


def test_fibers(trace, shapes):
    assert counts(traced(trace, "fiber_step", shapes, "fibers")) == {"fiber_step": (100, 0)}
    results = [end["ret"] for end in endings(trace, "fiber_step") if end["ret"] is not None]
    assert results == list(range(100))


def test_exceptions(trace):
    assert counts(traced(trace, "shop::*", workload("call_throws"))) == {
        "shop::catches": (100, 0),
        "shop::passes": (100, 25),
        "shop::throws": (100, 25),
    }
    assert [end["how"] for end in endings(trace, "shop::passes")].count("thrown") == 25


def test_go_stacks_that_grow_and_move(trace, tmp_path):
    need("go")
    program = tmp_path / "growth"
    env = {**os.environ, "GOCACHE": str(tmp_path / "cache"), "GOFLAGS": "", "CGO_ENABLED": "0"}
    run("go", "build", "-o", program, ROOT / "tests/workloads/call_growth.go", env=env)
    assert counts(traced(trace, "main.descend", program)) == {"main.descend": (2000, 0)}
    outermost = [end["ret"] for end in endings(trace, "main.descend") if not end["depth"]]
    assert sorted(outermost) == [500, 1000, 1500, 2000]


def test_a_call_that_never_returns_counts(trace, shapes):
    assert counts(traced(trace, "never_returns", shapes, "ends")) == {"never_returns": (1, 1)}
    row = tracectl("report", "calls", "-i", trace).stdout.split("never_returns")[0].splitlines()[-1]
    assert len(re.findall(r"\d [nmµu]?s\b", row)) == 2, "it has a total and a self, and no p50"


def test_threads_and_children_are_counted_exactly(trace, server):
    with recording(trace, "-p", server.pid, "--call", "outer_sum") as client:
        tell(server, "family")
    assert "not counted" not in client.messages
    assert counts(rows_by("function", trace, "calls")) == {"outer_sum": (300, 0)}


def test_a_bystander_of_the_same_program_meets_no_breakpoint(trace, shapes, server):
    with running(shapes, "serve") as bystander:
        bystander.stdout.readline()
        with recording(trace, "-p", server.pid, "--call", "outer_sum", *UPROBES):
            assert tell(bystander, "plain") == tell(server, "plain")
            assert "[uprobes]" in open(f"/proc/{server.pid}/maps").read()
            assert "[uprobes]" not in open(f"/proc/{bystander.pid}/maps").read()
    assert counts(rows_by("function", trace, "calls")) == {"outer_sum": (100, 0)}


@pytest.mark.parametrize("options", [[], ["--no-children"]])
def test_a_later_bystander_meets_none_either(trace, shapes, server, options):
    with recording(trace, "-p", server.pid, "--call", "outer_sum", *options):
        with running(shapes, "serve") as bystander:
            bystander.stdout.readline()
            assert tell(bystander, "plain") == tell(server, "plain")
            assert "[uprobes]" not in open(f"/proc/{bystander.pid}/maps").read()
    assert counts(rows_by("function", trace, "calls")) == {"outer_sum": (100, 0)}


def test_a_library_that_is_named_by_path_is_probed_before_its_dlopen(trace, server, plugin):
    with recording(trace, "-p", server.pid, "--call", f"plugin_work@{plugin}"):
        tell(server, "plugin")
    assert counts(rows_by("function", trace, "calls")) == {"plugin_work": (100, 0)}


def test_any_other_library_is_probed_after_its_dlopen_and_says_so(trace, server):
    with recording(trace, "-p", server.pid, "--call", "plugin_*@libplugin") as client:
        tell(server, "plugin")
        assert any("not counted" in line for line in client.stderr)
        tell(server, "plugin")
    assert 100 <= rows_by("function", trace, "calls")["plugin_work"]["calls"] <= 200


def test_a_pattern_that_matches_nothing_suggests_near_names(trace, shapes):
    done = record(trace, "--call", "outer_smu", "--", shapes, "plain", status=1)
    assert "did you mean 'outer_sum'" in done.stderr and not done.stdout and not trace.exists()
    assert "FUNCTION@OBJECT" in record(trace, "--call", "@libc", "--", shapes, status=2).stderr


def snapshots(directory):
    return sorted(directory.glob("*.trigger-*.trc"))


@pytest.mark.parametrize("rule", ["handle_request>300ms", "syscall:*nanosleep > 300 ms"])
def test_a_trigger_saves_the_ring_and_then_rests(trace, server, rule):
    with recording(trace, "-p", server.pid, "--trigger", rule, "--trigger-gap", "1h") as client:
        tell(server, "1")
        tell(server, "350")
        (snapshot,) = wait_until(lambda: snapshots(trace.parent), "a snapshot")
        tell(server, "350")
    assert snapshots(trace.parent) == [snapshot] and "1 more trigger" in client.messages
    answer = report(snapshot, "waits")
    assert answer["complete"]
    assert any("handle_request" in r["stack"] and r["max_ns"] >= 200 * MS for r in answer["rows"])
    (fired,) = dump(snapshot, "--kind", "trigger")
    assert fired["rule"] == rule and fired["duration_ns"] >= 350 * MS


def test_a_trigger_in_the_last_moment_is_saved(trace, shapes):
    record(trace, "--trigger", "handle_request>1ms", "--", shapes, "5")
    (snapshot,) = snapshots(trace.parent)
    assert counts(rows_by("function", snapshot, "calls")) == {"handle_request": (1, 0)}


def test_a_trigger_warns_of_a_tail_call_that_it_cannot_time(trace, shapes):
    done = record(trace, "--trigger", "tail_*>1h", "--", shapes, "tails")
    assert "tail_into_library ends in a tail call" in done.stderr


def test_a_detached_trigger_stops_at_its_limit(tmp_path, server):
    options = ["--trigger", "handle_request>1ms", "--trigger-gap", 0, "--trigger-limit", 2]
    with daemon(tmp_path) as tracerd:
        here = {"env": tracerd.env, "cwd": tmp_path}
        tracectl("record", "-p", server.pid, "--detach", "web", *options, **here)
        wait_until(lambda: tell(server, "5") and len(snapshots(tmp_path)) == 2, "two snapshots")
        tell(server, "5")
        tracectl("stop", "web", **here)
    assert [path.name for path in snapshots(tmp_path)] == ["web.trigger-1.trc", "web.trigger-2.trc"]


@pytest.mark.parametrize("rule", ["work", ">1ms", "work>soon", "syscall:raed>1ms"])
def test_a_bad_trigger_is_refused(trace, rule):
    assert rule in record(trace, "--trigger", rule, "--", "true", status=2).stderr


def test_a_mark_triggers(trace):
    record(trace, "--trigger", "mark:sec*", "--", workload("regions"))
    (snapshot,) = snapshots(trace.parent)
    (fired,) = dump(snapshot, "--kind", "trigger")
    assert fired["time_ns"] == dump(snapshot, "--kind", "mark")[1]["time_ns"]


def test_the_mark_after_a_matching_one_does_not_trigger(trace):
    done = record(trace, "--trigger", "mark:first*", "--trigger-gap", 0, "--", workload("regions"))
    assert len(snapshots(trace.parent)) == 1 and "more trigger" not in done.stderr
    assert len(dump(trace, "--kind", "trigger")) == 1


def test_a_mark_with_a_duration_lasts_until_the_next(trace):
    record(trace, "--trigger", "mark:first*>1ns", "--", workload("regions"))
    first, second = dump(trace, "--kind", "mark")
    (fired,) = dump(trace, "--kind", "trigger")
    assert fired["duration_ns"] == second["time_ns"] - first["time_ns"]


def build_counter(path, padding):
    """The padding moves counted(), and leaves constants where it is in a build with none."""
    source = f"""
        #include <stdio.h>
        #include <unistd.h>
        __attribute__((noipa)) long padding(long n) {{ {"n = n * n ^ 0x1234567812345678;" * padding}
            return n; }}
        __attribute__((noipa)) long counted(long n) {{ return n * 3; }}
        int main(void) {{
            long sum = 0;
            usleep(500000);
            for (int i = 0; i < 10; i++) sum += padding(i) + counted(i);
            printf("%ld\\n", sum);
        }}"""
    run("gcc", "-O1", "-x", "c", "-", "-o", path, input=source)
    os.utime(path, (1_000_000 + padding,) * 2)  # Whole seconds, as out of an archive.
    return path


@pytest.mark.parametrize("where", ["*", "{program}"], ids=["found", "named"])
def test_a_program_that_is_overwritten_in_place_is_planned_again(trace, tmp_path, where):
    old, new = build_counter(tmp_path / "old", 0), build_counter(tmp_path / "new", 9)
    program = shutil.copy2(old, tmp_path / "program")
    script = f"{program}; cp -p {new} {program}; sleep 1; {program}"
    pattern = "counted@" + where.format(program=program)
    result = record(trace, "--call", pattern, "--", "sh", "-c", script)
    assert result.stdout == run(old).stdout + run(new).stdout
    assert sum(row["calls"] for row in report(trace, "calls")["rows"]) == 20


def test_a_program_that_is_touched_is_counted_once(trace, tmp_path):
    program = build_counter(tmp_path / "program", 0)
    record(trace, "--call", f"counted@{program}", "--", "sh", "-c", f"touch {program}; {program}")
    assert sum(row["calls"] for row in report(trace, "calls")["rows"]) == 10


def test_a_deleted_program_is_closed_after_its_last_process(trace, tmp_path):
    program = build_counter(tmp_path / "program", 0)
    script = f"echo ready; read _; {program}; read _"
    with daemon(tmp_path) as service, running("sh", "-c", script) as shell:
        shell.stdout.readline()
        with recording(trace, "-p", shell.pid, "--call", "counted@*", env=service.env):
            (collector,) = children(service.pid)

            def descriptors():
                return run("find", f"/proc/{collector}/fd", "-lname", f"{program}*", status=None)

            assert tell(shell) == "180"
            program.unlink()
            # One is for the names, and stays for twenty seconds.
            wait_until(lambda: len(descriptors().stdout.split()) == 1, "the closing", timeout=10)
    assert sum(row["calls"] for row in report(trace, "calls")["rows"]) == 10
