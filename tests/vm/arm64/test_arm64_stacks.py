"""Stacks on arm64. The programs call so often that samples meet every half-built frame."""

import os
import re
from pathlib import Path

import pytest
from support.harness import ROOT, dump, report, run
from support.stack_checks import assert_callers, commonest, in_order, stacks_in

PROGRAMS = Path(__file__).with_name("programs")
NESTING = ["fourth", "third", "second", "first"]
small_pages_only = pytest.mark.kernels("arm64-6.1")


def assert_nested(stacks, root, whole=1.0):
    """No caller is missing or made up, unless the stack says that it is cut."""
    ours = [([n.split(".")[-1] for n in stack], stack) for stack in stacks]
    ours = [([n for n in names if n in NESTING], stack) for names, stack in ours]
    ours = [(names, stack) for names, stack in ours if names]
    uncut = [(names, stack) for names, stack in ours if "[truncated]" not in stack]
    wrong = [
        stack
        for names, stack in uncut
        if names != NESTING[-len(names) :] or not any(re.search(root, name) for name in stack)
    ]
    assert not wrong, commonest(wrong)
    assert len(uncut) >= 20 and any(names == NESTING for names, _ in uncut), commonest(stacks)
    assert len(uncut) >= whole * len(ours), commonest(s for _, s in ours if "[truncated]" in s)


def profile_each(guest, directory, frequency, commands):
    """The stacks of each command. To start a recording takes an emulator long, so there is one."""
    lines = "\n".join(f"{command} >/dev/null & echo $!; wait $!" for command in commands.values())
    pids = guest.run(
        f"cd /opt/tests; PATH=$PATH:$PWD; tracectl record -e cpu -F {frequency} -- sh -ec '{lines}'"
    ).stdout.split()
    guest.get("/opt/tests/trace.trc", directory)
    samples = dump(directory / "trace.trc", "--kind", "sample")
    return {
        key: [sample["stack"] for sample in samples if sample["pid"] == int(pid)]
        for key, pid in zip(commands, pids, strict=True)
    }


BUILDS = {
    "without_frame_pointers": "-fomit-frame-pointer -mbranch-protection=standard",
    "with_signed_leaves": "-mbranch-protection=pac-ret+leaf+b-key -march=armv8.3-a",
    "without_tables": "-mbranch-protection=standard -fno-asynchronous-unwind-tables"
    " -fno-unwind-tables",
}
SHAPES = {
    "large_frame": ("burn", ["shape_large_frame", "main", "_start"]),
    "realigned": ("burn", ["shape_realigned", "main", "_start"]),
    "signal": ("burn", ["handler", "raise", "interrupted", "shape_signal", "main"]),
    "alternate_stack": ("burn", ["handler", "interrupted", "shape_alternate_stack", "main"]),
    "vdso": ("clock_gettime", ["shape_vdso", "main", "_start"]),
    "plt": ("labs@plt", ["shape_plt", "main", "_start"]),
    "kernel": ("vfs_read", ["ksys_read", "read", "shape_kernel", "main"]),
    "fiber": ("burn", []),
    "generated": ("burn", ["made", "shape_generated", "main", "_start"]),
}


@pytest.fixture(scope="module")
def native(guest, gcc, tmp_path_factory):
    directory = tmp_path_factory.mktemp("native")
    for name, flags in BUILDS.items():
        run(gcc, "-O2", *flags.split(), PROGRAMS / "nested.c", "-o", directory / name)
    guest.put("/opt/tests", *directory.iterdir())
    guest.run("grep -qw paca /proc/cpuinfo")
    commands = {name: name for name in BUILDS}
    commands |= {shape: f"stack_shapes {shape} 100 made" for shape in SHAPES}
    return profile_each(guest, directory, 999, commands)


@pytest.mark.parametrize("build", BUILDS)
def test_leaves_and_signed_return_addresses(native, build):
    assert_nested(native[build], "^_start$")


@pytest.mark.parametrize("shape", SHAPES)
def test_hard_shapes(native, shape):
    assert_callers([stack for stack in native[shape] if "dl_main" not in stack], *SHAPES[shape])


JAVA = "/usr/lib/jvm/java-17*/bin/java -XX:+UseSerialGC -XX:-Inline"
# Each with a frame that is below all of the program's.
RUNTIMES = {
    "python": ("python3 -S nested.py", "<module>|_bootstrap"),
    "ruby": ("ruby --disable-gems nested.rb", "<main>"),
    "php": ("php8.2 -n nested.php", "main"),
    "ignition": ("node --no-sparkplug --no-opt nested.js", "node::Start"),
    "sparkplug": ("node --sparkplug --no-opt nested.js", "node::Start"),
    "turbofan": ("node --no-turbo-inlining nested.js", "node::Start"),
    "java": (f"{JAVA} Nested", "^JavaMain$"),
    "java_mixed": (f"{JAVA} -XX:CompileCommand=exclude,Nested::third Nested", "^JavaMain$"),
    "java_interpreted": (f"{JAVA} -Xint Nested", "^JavaMain$"),
}


@pytest.fixture(scope="module")
def runtimes(guest, tmp_path_factory):
    directory = tmp_path_factory.mktemp("runtimes")
    run("javac", "--release", 8, "-d", directory, PROGRAMS / "Nested.java")
    guest.put("/opt/tests", directory / "Nested.class")
    return profile_each(guest, directory, 499, {name: row[0] for name, row in RUNTIMES.items()})


@small_pages_only
@pytest.mark.parametrize("name", RUNTIMES)
def test_runtimes(runtimes, name):
    assert_nested(runtimes[name], RUNTIMES[name][1], whole=0.9)


GO_JOBS = {
    "outer": ["main.spin", "main.inlined", "main.outer", "main.repeat", "runtime.goexit"],
    "walk": ["runtime.systemstack", "main.walk", "main.repeat", "runtime.goexit"],
    "readClock": ["time.now", "main.readClock", "main.repeat", "runtime.goexit"],
    "raise": ["main.raise", "main.repeat", "runtime.goexit"],
    "grow": ["runtime.copystack", "runtime.morestack", "main.descend", "runtime.goexit"],
}
GO_JOBS_WITH_C = {
    "callC": ["c_spin", "main.callC", "main.repeat", "runtime.goexit"],
    "callThroughC": ["main.calledBack", "c_call_back", "main.callThroughC", "runtime.goexit"],
    "startThread": ["main.calledByThread", "c_thread"],
}


@small_pages_only
@pytest.mark.parametrize("cgo", ["0", "1"])
def test_go(scene, gcc, tmp_path_factory, cgo):
    program = tmp_path_factory.mktemp("go") / "go_subject"
    env = {**os.environ, "GOARCH": "arm64", "CGO_ENABLED": cgo, "CC": str(gcc)}
    source = ROOT / "tests/workloads/go_subject"
    run("/usr/bin/go", "build", "-buildvcs=false", "-o", program, cwd=source, env=env)
    scene.guest.put("/opt/tests", program)
    jobs = GO_JOBS | (GO_JOBS_WITH_C if cgo == "1" else {})
    said = scene.run(
        f"""
        coproc go_subject
        ask() {{
            echo "$1" >&"${{COPROC[1]}}"
            while read -ru "${{COPROC[0]}}" line; [[ $line != done ]]; do echo "$line"; done
        }}
        ask park >/dev/null
        record -p $COPROC_PID -e cpu,sched -F 999
        for job in {" ".join(jobs)}; do ask $job >/dev/null; done
        interrupt
        ask all
        kill $COPROC_PID
        """
    )
    stacks = stacks_in(scene.trace)
    for order in jobs.values():
        assert any(in_order(order, stack) for stack in stacks), (order, commonest(stacks))
    working = [s for s in stacks if "main.repeat" in s and "[truncated]" not in s]
    early = [stack for stack in working if not {"runtime.goexit", "c_thread"} & set(stack)]
    assert not early, commonest(early)
    cut = [stack for stack in stacks if "[truncated]" in stack]
    assert len(cut) <= len(stacks) / 10, commonest(cut)
    tasks = report(scene.trace, "tasks")["rows"]
    told = set(re.findall(r"^(main\.await\w*)\(", said.stdout, re.M))
    assert told and told <= {name for row in tasks for name in row["stack"]}
