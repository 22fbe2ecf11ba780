"""An ordinary user gets the names that are theirs to read, and no kernel addresses."""

import os
import shutil

import pytest
from support.harness import needs_root, recording, report, run, running, tell, workload
from support.service import ALICE, machine_with
from support.stack_checks import (
    SAMPLING,
    WITH_LINES,
    assert_callers,
    assert_mostly,
    build,
    stacks_in,
)

pytestmark = needs_root


@pytest.fixture(scope="module")
def machine():
    with machine_with() as made:
        yield made


def profile_as_user(machine, *command):
    done = machine.ctl(ALICE, "record", *SAMPLING, "--", *command)
    return stacks_in(machine.trace), done


def test_kernel_frames_have_names_and_no_addresses(machine):
    shapes = shutil.copy(workload("stack_shapes"), machine.home)
    stacks, _ = profile_as_user(machine, shapes, "kernel", 50)
    assert_callers(stacks, "vfs_read", ["ksys_read", "shape_kernel", "main"])
    hottest = next(stack[0] for stack in stacks if "vfs_read" in stack[1:])
    rows = report(machine.trace, "histogram", hottest)["rows"]
    assert rows and all(int(row["address"], 16) < 1 << 24 for row in rows)


def test_debug_files_are_read_with_the_users_rights(machine):
    program, debug = build(machine.home / "chain", "-g"), machine.home / "chain.debug"
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    debug.chmod(0o600)
    assert_mostly(profile_as_user(machine, program, 30)[0], ["[unknown]"] * 3)
    debug.chmod(0o644)
    assert_mostly(profile_as_user(machine, program, 30)[0], WITH_LINES)


def test_a_perf_map_of_another_user_is_refused(tmp_path):
    trace = tmp_path / "t.trc"
    with running(workload("stack_shapes"), "generated", 40, "planted", "wait") as target:
        path = target.stdout.readline().strip()
        os.chown(path, ALICE, ALICE)
        with recording(trace, *SAMPLING, "-p", target.pid) as client:
            tell(target)
    shutil.move(path, tmp_path)
    assert_callers(stacks_in(trace, "--debug-dir", tmp_path), "burn", ["planted", "main"])
    assert_callers(stacks_in(trace), "burn", ["[unknown]", "shape_generated", "main"])
    assert f"no names for {path}" in client.messages
