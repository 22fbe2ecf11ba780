"""Intel PT's capture, through the kernel's AUX code, against the stand-in PMU."""

import pytest
from support.harness import dump, report, workload
from support.perf_data import Encoded, Stepped

GAP, HOLES = 1, 2
KIB = 1024


@pytest.fixture(autouse=True)
def standin(guest):
    """The module unloads only if every event of every recording has been closed."""
    if guest.kernel == "backports":
        pytest.skip("the stand-in cannot be built for this kernel on Debian 12")
    guest.run("insmod /opt/tests/pt_standin.ko")
    yield
    guest.run(". /opt/tests/steps.bash; await rmmod pt_standin")


def pieces(trace, cpu):
    return [event for event in dump(trace, "--kind", "pt_data") if event["cpu"] == cpu]


def runs(trace, cpu):
    """The CPU's bytes, split where the trace says that something is missing."""
    found = []
    for piece in pieces(trace, cpu):
        if piece["flags"] & GAP:
            found.append(b"")
        found[-1] += bytes.fromhex(piece["data"])
    return found


def fed(scene, name):
    return (scene / name).read_bytes()


def losses(trace):
    return sum(event["count"] for event in dump(trace, "--kind", "lost") if event["what"] == "pt")


def test_full_trace_is_exact_across_wraps_cpus_threads_and_children(scene):
    said = scene.run(
        """
        as_member
        set_unit patient 1
        start log=stranger cpu=0 stop offer=5000 cpu=1 offer=5000
        stranger=$target
        start thread cpu=0 stop emit=150000 cpu=1 emit=70000 stop \\
            thread emit=50000 fork cpu=0 emit=9999
        record -p $target -e pt --buffer 16K
        kill -CONT $target
        target=$stranger finish
        await is_stopped $target
        finish; recorded
        cat /sys/module/pt_standin/parameters/last_{config,user,kernel}
        """
    )
    assert [len(fed(scene, f"fed.{cpu}")) for cpu in (0, 1)] == [159999, 120000]
    for cpu in 0, 1:
        assert runs(scene.trace, cpu) == [fed(scene, f"fed.{cpu}")]
        assert fed(scene, f"stranger.{cpu}") == b""
    assert report(scene.trace, "info")["lost"] == 0
    # What perf chooses on a CPU with these capabilities.
    assert said.stdout.split() == [str(0x300E601), "Y", "N"]
    switches = dump(scene.trace, "--kind", "pt_switch")
    assert len({event["tid"] for event in switches if not event["out"]}) >= 3


def test_truncation_and_holes_are_losses_and_tracing_resumes(scene):
    scene.run(
        """
        start cpu=1 stop log=before offer=100000 stop log=after emit=3000 cpu=0 cpu=1 stop \\
            log=holed emit=500
        record -p $target -e pt --buffer 16K
        collector=$(pgrep -n tracer-collect)
        kill -STOP $collector
        resume
        kill -CONT $collector
        resume
        set_unit holes 1
        finish; recorded
        """
    )
    before, after, holed = (fed(scene, f"{name}.1") for name in ("before", "after", "holed"))
    assert len(before) == 16 * KIB - 1
    assert runs(scene.trace, 1) == [before, after + holed]
    marked = [piece["data"] for piece in pieces(scene.trace, 1) if piece["flags"] & HOLES]
    assert bytes.fromhex("".join(marked)) == holed
    assert losses(scene.trace) >= 2
    assert "--buffer" in dump(scene.trace, "--kind", "lost")[0]["cure"]


def test_snapshots_hold_the_newest_bytes_once(scene):
    scene.run(
        """
        start cpu=0 stop log=a offer=5000 cpu=1 offer=100000 stop \\
            log=b offer=3000 cpu=0 offer=16384 stop
        tracectl record -p $target -e pt --ring 4M --buffer 16K --detach flight
        resume
        tracectl snapshot flight -o first.trc
        resume
        tracectl snapshot flight -o second.trc
        tracectl stop flight
        finish
        """
    )
    first = [fed(scene, "a.0")], [fed(scene, "a.1")[-16 * KIB :]]
    for cpu in 0, 1:
        assert runs(scene / "first.trc", cpu) == first[cpu]
        assert runs(scene / "second.trc", cpu) == first[cpu] + [fed(scene, f"b.{cpu}")]


def test_samples_carry_the_bytes_that_led_up_to_them(scene):
    scene.run(
        """
        tracectl record --aux-sample=512 -e cpu -F 99 -- \\
            scripted cpu=0 offer=131272 burn=200 cpu=1 offer=2000 burn=200
        cat /sys/module/pt_standin/parameters/last_config >config
        """
    )
    events = dump(scene.trace, "--kind", "pt_sample,sample")
    traces = {(e["time_ns"], e["tid"]): e["data"] for e in events if e["kind"] == "pt_sample"}
    burning = [event for event in events if "burn" in event.get("stack", [])]
    assert {sample["cpu"] for sample in burning} == {0, 1}
    for sample in burning:
        assert "main" in sample["stack"]
        expected = fed(scene, f"fed.{sample['cpu']}")[-512:]
        assert bytes.fromhex(traces[sample["time_ns"], sample["tid"]]) == expected
    assert int((scene / "config").read_text()) >> 24 == 0, "a short sample needs frequent PSBs"


def test_filter_and_a_cpu_with_few_capabilities(scene):
    said = scene.run(
        """
        as_member
        set_unit mtc_periods 0; set_unit psb_periods 0
        "${as[@]}" tracectl record -e pt --pt-filter emit_inside -- \\
            scripted cpu=0 log=outside offer=900 log=inside inside=700 fork inside=11
        cat /sys/module/pt_standin/parameters/last_config
        fails tracectl record -e pt --pt-filter 'emit_*' --pt-filter burn -- scripted 2>many
        fails "${as[@]}" tracectl record -e pt --pt-level both -o no.trc -- scripted 2>kernel
        """
    )
    assert int(said.stdout) == 0x2401
    assert (len(fed(scene, "inside.0")), len(fed(scene, "outside.0"))) == (711, 0)
    assert runs(scene.trace, 0) == [fed(scene, "inside.0")]
    assert "this CPU takes 2" in (scene / "many").read_text()
    assert "only root" in (scene / "kernel").read_text()


def test_member_gets_no_bytes_of_a_task_that_turned_secret(scene):
    scene.run(
        """
        as_member
        start cpu=0 stop fork stop secret stop log=secret emit=4000
        record -p $target -e pt
        kill -CONT $target
        child_waits() { child=$(pgrep -P $target) && is_stopped $child; }
        await child_waits
        target=$child resume
        dropped() { tracectl dump --kind drop 2>&1 | grep -w drop; }
        await dropped
        kill -CONT $child
        recorded
        """
    )
    assert len(fed(scene, "secret.0")) > 0
    assert runs(scene.trace, 0) == [] and losses(scene.trace) > 0


def test_whole_cpus_with_the_kernel_across_hotplug(scene):
    scene.run(
        """
        set_unit mtc_periods 0x30
        record -a -e pt --pt-level both
        scripted cpu=0 offer=3000
        scripted cpu=1 log=early offer=2000
        fails tracectl record -e pt -o no.trc -- scripted 2>busy
        echo 0 >/sys/devices/system/cpu/cpu1/online
        echo 1 >/sys/devices/system/cpu/cpu1/online
        scripted cpu=1 log=late emit=1000
        interrupt
        """
    )
    assert runs(scene.trace, 0) == [fed(scene, "fed.0")]
    assert runs(scene.trace, 1) == [fed(scene, "early.1"), fed(scene, "late.1")]
    assert losses(scene.trace) > 0
    (refusal,) = (scene / "busy").read_text().splitlines()
    assert "holds Intel PT" in refusal and "-e insn" in refusal
    config = dump(scene.trace, "--kind", "pt_config")[0]
    assert int(config["config"], 16) >> 14 & 15 == 4, "the lowest MTC period on offer"
    assert (config["cpuid_15_ebx"], config["cpuid_15_eax"]) == (216, 2)
    assert "[kernel]" in {event["path"] for event in dump(scene.trace, "--kind", "pt_object")}


def test_unit_gives_only_its_own_bytes(scene):
    scene.run(
        """
        systemd-run -q --same-dir --unit traced /opt/tests/scripted cpu=1 stop offer=800 stop
        target=$(systemctl show -P MainPID traced)
        await is_stopped $target
        record --unit traced -e pt
        scripted cpu=1 log=stranger offer=900
        resume
        interrupt
        kill -CONT $target
        """
    )
    assert len(fed(scene, "fed.1")) == 800
    assert runs(scene.trace, 1) == [fed(scene, "fed.1")]


def test_captured_stream_decodes_from_the_code_in_the_trace(scene, tmp_path_factory):
    """The guest has the program at a path where this machine has none."""
    directory = tmp_path_factory.mktemp("encoded")
    encoded = Encoded(Stepped(directory, workload("scripted"), "sort=40"), directory, cpus=0)
    scene.guest.put(scene.remote, directory / "0.pt")
    scene.run("tracectl record -e pt -- scripted cpu=1 replay=0.pt")
    decoded = dump(scene.trace, "--kind", "insn")
    assert [int(insn["ip"], 16) for insn in decoded] == [ip for _, _, ip, _ in encoded.truth()]
    assert "compare" in {insn["function"] for insn in decoded}
