"""`tracectl doctor`, and what is said on a machine without Intel PT."""

import json
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from support.harness import TRACECTL, needs_root, record, run, tracectl

HAS_PT = Path("/sys/bus/event_source/devices/intel_pt").exists()


@needs_root
def test_doctor_agrees_with_the_machine():
    rows = {row["name"]: row for row in json.loads(tracectl("doctor", "--json").stdout)["rows"]}
    assert all(rows[name]["works"] for name in ("cpu", "syscalls", "call", "heap", "insn")), rows
    assert not rows["daemon"]["works"] and "systemctl start" in rows["daemon"]["detail"]
    assert HAS_PT or not rows["pt"]["works"]
    assert all(row["detail"] for row in rows.values() if not row["works"])


@needs_root
def test_doctor_works_under_a_parent_that_ignores_its_children():
    tracectl("doctor", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))


def test_doctor_tells_an_ordinary_user_what_to_do():
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        copy = shutil.copy(TRACECTL, directory)
        said = run(copy, "--socket", f"{directory}/none", "doctor", status=1, **user).stdout
    assert "sudo" in said and "yes" not in said.split()


@needs_root
@pytest.mark.skipif(HAS_PT, reason="this machine has Intel PT")
@pytest.mark.parametrize("options", [("-e", "pt"), ("--aux-sample",)])
def test_without_pt_one_line_names_what_works(trace, options):
    (line,) = record(trace, *options, "--", "true", status=1).stderr.splitlines()
    assert "no Intel PT" in line and "-e insn" in line
    assert not trace.exists()


@pytest.mark.parametrize(
    "options, status, cause",
    [
        ("--pt-filter main -- true", 2, "needs -e pt"),
        ("-e pt --pt-level hypervisor -- true", 2, "kernel"),
        ("--aux-sample=1M -- true", 2, "from 64 to 48K"),
        ("-e pt --pt-filter no_such_function -- true", 1, "no such function"),
        ("-e pt --pt-filter f@libc -- true", 1, "path"),
        ("-e pt --pt-filter @/etc/passwd -- true", 1, "/etc/passwd"),
        (f"-e pt --pt-filter str*@libc -p {os.getpid()}", 1, "more than 4 ranges"),
    ],
    ids=range(7),
)
def test_mistakes_in_pt_options(trace, options, status, cause):
    (line,) = record(trace, *options.split(), status=status).stderr.splitlines()
    assert cause in line
