"""--call by patches: the same events as by uprobes, and no harm to the program."""

import os
import shutil
import signal
from subprocess import PIPE

import pytest
from support.attach_checks import debugged
from support.harness import (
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
from support.patches import attach_repeatedly, code_is_as_in_file, kill_at, needs_patches, stressed
from support.servers import repeat

pytestmark = [needs_root, needs_patches]
UPROBES = ["--call-method", "uprobes"]


@pytest.fixture
def server(tmp_path):
    with running(shutil.copy(workload("call_shapes"), tmp_path), "serve") as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def methods(trace):
    rows = report(trace, "calls")["rows"]
    return {row["function"]: (row["calls"], row["method"]) for row in rows}


def build(path, source, *flags):
    run("gcc", "-O2", *flags, "-xc", "-", "-o", path, input=source)
    return path


def story(trace):
    """Each thread's calls without their times, and with the numbers that are no addresses."""
    threads = {}
    for event in dump(trace, "--kind", "call"):
        value = int(event["args"][0], 16) if event["kind"] == "call" else event["ret"]
        is_number = event["function"] in ("busy_add", "busy_switch", "busy_flags", "busy_throw")
        step = event["function"], event["depth"], event.get("how"), is_number and value
        threads.setdefault(event["tid"], []).append(step)
    return list(threads.values())


def test_patches_tell_the_same_story_as_uprobes(trace, tmp_path):
    command = ["--call", "busy_*", "--", workload("patch_stress"), "rounds", 2]
    probed = tmp_path / "probed.trc"
    assert record(trace, *command).stdout == record(probed, *UPROBES, *command).stdout == "20322\n"
    assert {method for _, method in methods(probed).values()} == {"uprobe"}
    for function in ("busy_add", "busy_scale", "busy_flags", "busy_jump", "busy_yield"):
        assert methods(trace)[function][1] == "patch"
    assert methods(trace)["busy_flags"][0] == 2 * 2 * 200
    assert len(story(trace)) == 3 and story(trace) == story(probed)


def test_patches_give_way_to_a_debugger(trace, server):
    result = tell(server, "plain")
    with recording(trace, "-p", server.pid, "--call", "leaf_add") as client:
        assert tell(server, "plain") == result
        with debugged(
            server.pid, "leaf_add", lambda: code_is_as_in_file(server.pid, "call_shapes")
        ):
            assert tell(server, "plain") == result
    assert methods(trace) == {"leaf_add": (200, "patch")}
    assert "its patched calls from then on are not recorded" in client.messages
    assert "a debugger attached" in tracectl("report", "-i", trace).stderr


def test_patches_stay_under_strace(trace, server):
    need("strace")
    with recording(trace, "-p", server.pid, "--call", "leaf_add") as client:
        with running("strace", "-f", "-o", "/dev/null", "-p", server.pid, stderr=PIPE) as strace:
            assert "attached" in strace.stderr.readline()
            calls = repeat(lambda: tell(server, "plain"), seconds=0.3, pause=0.001)
    assert methods(trace) == {"leaf_add": (200 * calls, "patch")}
    assert "debugger" not in client.messages


def test_a_running_process_is_patched_and_restored(trace, server):
    result = tell(server, "plain")
    with recording(trace, "-p", server.pid, "--call", "leaf_add", "--call", "asm_loop") as client:
        assert tell(server, "plain") == result and tell(server, "assembly")
    assert "Patched 1 of 2" in client.messages and "Uprobes for asm_loop: " in client.messages
    assert methods(trace) == {"leaf_add": (200, "patch"), "asm_loop": (1, "uprobe")}
    first = dump(trace, "--kind", "call")[0]
    assert [int(arg, 16) for arg in first["args"]] == [0, 2**64 - 2, 3, 4, 5, 6]
    wait_until(lambda: code_is_as_in_file(server.pid, "call_shapes"), "the old code")


def test_times_are_on_the_clock_of_every_other_event(trace, tmp_path):
    source = """#include <stdio.h>
        #include <time.h>
        #include <unistd.h>
        __attribute__((noipa)) long now(void) { struct timespec t;
            clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1000000000 + t.tv_nsec; }
        __attribute__((noipa)) long timed(long wait) {
            usleep(wait); long time = now(); usleep(wait); return time; }
        int main(void) { for (int i = 0; i < 20; i++) printf("%ld\\n", timed(500)); }"""
    done = record(trace, "--call", "timed", "--", build(tmp_path / "timed", source))
    events = dump(trace, "--kind", "call")
    assert methods(trace) == {"timed": (20, "patch")}
    for began, inside, ended in zip(events[::2], done.stdout.split(), events[1::2]):
        assert began["time_ns"] < int(inside) < ended["time_ns"]
        assert ended["duration_ns"] == ended["time_ns"] - began["time_ns"]


def test_samples_in_the_hook_have_the_programs_stack(trace, tmp_path):
    source = """#include <time.h>
        volatile long sum;
        __attribute__((noipa)) void d(void) { for (int i = 0; i < 50; i++) sum++; }
        __attribute__((noipa)) void c(void) { d(), sum++; }
        __attribute__((noipa)) void b(void) { c(), sum++; }
        int main(void) { for (int i = 0; i < 200000; i++) b(); }"""
    program = build(tmp_path / "nested", source, "-O0")
    record(trace, "-e", "cpu", "-F", 20000, "--call", "c", "--", program)
    stacks = [event["stack"] for event in dump(trace, "--kind", "sample")]
    hooked = [stack for stack in stacks if any(name.startswith("tracer_") for name in stack)]
    assert hooked and methods(trace)["c"][1] == "patch"
    for stack in hooked:
        assert stack[stack.index("tracer_trampoline") + 1 :][:3] == ["c", "b", "main"], stack


def test_attaching_again_and_again_does_no_harm(trace):
    with stressed() as target:
        attach_repeatedly(trace, target, 3)


def test_a_patcher_that_is_killed_does_no_harm(trace, tmp_path):
    need("strace")
    with daemon(tmp_path) as service, stressed() as target:
        assert kill_at(trace, target, "pwrite64", 3, service.env)
        attach_repeatedly(trace, target, 1, env=service.env)


def test_a_killed_recorder_leaves_no_patch(trace, server):
    with recording(trace, "-p", server.pid, "--call", "leaf_add", status=-signal.SIGKILL) as client:
        assert not code_is_as_in_file(server.pid, "call_shapes")
        client.kill()
        wait_until(lambda: code_is_as_in_file(server.pid, "call_shapes"), "the old code")
    assert tell(server, "plain") == "39300"


def test_two_recordings_share_patches_and_end_apart(trace, tmp_path, server):
    other = tmp_path / "other.trc"
    with recording(trace, "-p", server.pid, "--call", "leaf_add"):
        with recording(other, "-p", server.pid, "--call", "leaf_add", "--call", "has_cold_part"):
            tell(server, "plain")
            tell(server, "cold")
        tell(server, "plain")
    assert methods(trace) == {"leaf_add": (400, "patch")}
    assert methods(other)["leaf_add"] == (200, "patch") and len(methods(other)) == 2
    wait_until(lambda: code_is_as_in_file(server.pid, "call_shapes"), "the old code")


def test_uprobes_and_patches_keep_clear_of_each_other(trace, tmp_path, server):
    options, other = ["-p", server.pid, "--call", "leaf_add"], tmp_path / "other.trc"
    with recording(trace, *options), recording(other, *options, *UPROBES) as late:
        assert tell(server, "plain") == "39300"
    assert "another recording's patches" in late.messages
    assert methods(trace) == {"leaf_add": (200, "patch")}
    with recording(trace, *options, *UPROBES), recording(other, *options):
        assert tell(server, "plain") == "39300"
    assert methods(trace) == methods(other) == {"leaf_add": (200, "uprobe")}


def test_another_tools_uprobe_on_a_patched_function_works(trace, server):
    """The kernel is told of it directly, as perf probe and bpftrace would."""
    with recording(trace, "-p", server.pid, "--call", "leaf_add"):
        with running(
            workload("entry_probe"), server.args[0], entry_offset(server), server.pid
        ) as it:
            assert it.stdout.readline() == "ready\n"
            assert tell(server, "plain") == "39300" and tell(it) == "200"
        assert tell(server, "plain") == "39300"
    assert methods(trace) == {"leaf_add": (400, "patch")}


def entry_offset(server):
    listing = run("objdump", "-F", "--disassemble=leaf_add", server.args[0]).stdout
    return int(listing.split("<leaf_add> (File Offset: ")[1].split(")")[0], 16)


def test_a_stopped_process_gets_uprobes_and_stays_stopped(trace, server):
    def is_stopped():
        return "\nState:\tT" in open(f"/proc/{server.pid}/status").read()

    server.send_signal(signal.SIGSTOP)
    wait_until(is_stopped, "the stop")
    with recording(trace, "-p", server.pid, "--call", "leaf_add") as client:
        assert is_stopped()
        server.send_signal(signal.SIGCONT)
        tell(server, "plain")
    assert "it is stopped" in client.messages and methods(trace) == {"leaf_add": (200, "uprobe")}


def test_children_by_vfork_and_exec_and_new_threads_are_followed(trace, tmp_path):
    source = """#include <pthread.h>
        #include <sys/wait.h>
        #include <unistd.h>
        __attribute__((noipa)) long work(long n) { volatile long x = n; return x * 3; }
        void *body(void *arg) { return (void *)work(1); }
        int main(int argc, char **argv) {
            if (argc > 1) { while (*(volatile char *)work != (char)0xcc) usleep(1000);
                usleep(1000); return !work(2); }
            if (!vfork()) _exit(!work(3));
            wait(0);
            for (int i = 0; i < 5; i++) { pthread_t t; pthread_create(&t, 0, body, 0);
                pthread_join(t, 0); }
            work(4);
            execl(argv[0], argv[0], "again", (char *)0);
        }"""
    program = build(tmp_path / "family", source, "-O0", "-fcf-protection=none")
    record(trace, "--call", "work", "--", program)
    assert methods(trace) == {"work": (8, "both")}
    assert len({event["tid"] for event in dump(trace, "--kind", "call")}) == 6


QUERY = """create table t as with recursive n(i) as (select 1 union all select i + 1 from n
    where i < 200) select i, printf('%x-%.2f', i * 7919 % 1000, i / 7.0) s from n;
    create index by_s on t(s); select count(*), sum(i), max(s), group_concat(s) from t;"""


@pytest.mark.parametrize("library, known", [("libsqlite3", "sqlite3_step"), ("libc", "free")])
def test_every_function_of_a_library(trace, library, known):
    need("sqlite3")
    expected = run("sqlite3", input=QUERY).stdout.strip()
    with running("sqlite3", env={**os.environ, "HOME": "/nonexistent"}) as shell:
        assert tell(shell, "select 1;") == "1"
        with recording(trace, "-e", "cpu", "-p", shell.pid, "--call", f"*@{library}") as client:
            assert tell(shell, QUERY) == expected
        wait_until(lambda: code_is_as_in_file(shell.pid, library), "the old code")
        assert tell(shell, "select count(*) from t;") == "200"
    rows = rows_by("function", trace, "calls")
    assert any(known in name for name in rows)
    assert sum(row["method"] == "patch" for row in rows.values()) > len(rows) / 2, client.messages
