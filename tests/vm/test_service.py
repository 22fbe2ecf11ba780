"""The installed service under systemd, as its users meet it."""

import json

import pytest
from support.harness import dump, report, rows_by


def calls(trace, *filters):
    return rows_by("name", trace, "syscalls", *filters).get("getppid", {"calls": 0})["calls"]


def is_complete(trace):
    return report(trace, "info")["complete"]


@pytest.mark.kernels("6.1", "6.12")
def test_socket_starts_the_service_for_members_only(scene):
    said = scene.run(
        """
        systemctl stop tracer.service 2>warning
        stat -c '%a %U:%G' /run/tracer/tracer.sock
        fails runuser -u outsider tracectl status 2>refusal
        runuser -u member tracectl status >/dev/null
        systemctl is-active tracer.service
        systemd-analyze verify --man=no /lib/systemd/system/tracer*
        """
    )
    assert said.stdout.split() == ["660", "root:tracer", "active"]
    assert "tracer" not in said.stderr
    assert "group" in (scene / "refusal").read_text()


def test_every_source_works_inside_the_units_limits(scene):
    # If it hangs, show who waits for what, and leave the guest to the other tests.
    said = scene.run(
        """
        tracectl doctor --json & doctor=$!
        for _ in $(seq 180); do [[ -d /proc/$doctor ]] || break; sleep 1; done
        [[ ! -d /proc/$doctor ]] || { ps -eLo pid,stat,wchan:24,args >&2; kill -KILL $doctor; }
        wait $doctor
        """
    )
    rows = json.loads(said.stdout)["rows"]
    failing = {row["name"]: row["detail"] for row in rows if not row["works"]}
    assert failing.keys() == {"cycles", "pt"}, failing
    assert len(rows) > 10 and "-e insn" in failing["pt"]


def test_member_records_own_process_and_no_other(scene):
    said = scene.run(
        """
        as_member
        start stop calls=700 thread calls=200 fork calls=34 burn=300
        record -p $target -F 99
        ps -o user= -C tracer-write
        finish; recorded
        stat -c '%a %U' trace.trc
        fails "${as[@]}" tracectl record -p 1 -o other.trc 2>refusal
        fails "${as[@]}" tracectl record -a -o all.trc 2>>refusal
        """
    )
    assert said.stdout.split() == ["member", "600", "member"]
    assert is_complete(scene.trace) and calls(scene.trace) == 934
    stacks = [sample["stack"] for sample in dump(scene.trace, "--kind", "sample")]
    assert any("burn" in stack and "run" in stack for stack in stacks)
    assert len((scene / "refusal").read_text().splitlines()) == 2
    assert not list(scene.directory.glob("other.trc")) + list(scene.directory.glob("all.trc"))


@pytest.mark.kernels("6.1", "6.12")
def test_unit_is_recorded_without_bystanders(scene):
    said = scene.run(
        """
        start stop calls=5000
        bystander=$target
        systemd-run -q --unit work /opt/tests/scripted stop calls=300 fork calls=21 stop
        target=$(systemctl show -P MainPID work)
        await is_stopped $target
        record --unit work -e syscalls
        ps -o uid:10= -C tracer-write; ps -o ni= -C tracer-collect
        kill -CONT $target
        target=$bystander finish
        child_is_done() { child=$(pgrep -P $target) && is_stopped $child; }
        await child_is_done
        interrupt
        systemctl kill -s KILL work
        """
    )
    writer, nice = map(int, said.stdout.split())
    assert writer > 0x70000000 and nice == -10
    assert calls(scene.trace) == 321


def test_whole_system_with_a_cpu_going_offline_and_back(scene):
    scene.run(
        """
        start cpu=1 stop calls=100 burn=200 cpu=0 stop calls=20 stop cpu=1 calls=3 burn=1500
        record -a -F 99 -e cpu,syscalls
        resume
        echo 0 >/sys/devices/system/cpu/cpu1/online
        resume
        echo 1 >/sys/devices/system/cpu/cpu1/online
        await grep -q 'came online' messages
        finish
        scripted calls=4000
        interrupt
        echo $target >pid
        """
    )
    pid = int((scene / "pid").read_text())
    assert is_complete(scene.trace)
    assert calls(scene.trace, "--pid", pid) == 123
    assert calls(scene.trace, "--comm", "scripted") == 4123
    events = dump(scene.trace, "--pid", pid, "--kind", "sample,syscall")
    last_call = max(event["time_ns"] for event in events if event.get("name") == "getppid")
    on_cpu_1 = [e["time_ns"] for e in events if e["cpu"] == 1 and "burn" in e.get("stack", [])]
    assert min(on_cpu_1) < last_call < max(on_cpu_1)


@pytest.mark.kernels("6.1", "6.12")
def test_restart_finishes_open_traces(scene):
    scene.run(
        """
        start stop calls=55 stop
        record -p $target -e syscalls
        tracectl record -p $target -e syscalls --detach kept -o detached.trc
        resume
        systemctl restart tracer
        wait $recorder || true
        finish
        tracectl status
        """
    )
    for trace in scene.trace, scene / "detached.trc":
        assert is_complete(trace) and calls(trace) == 55


@pytest.mark.kernels("6.1", "6.12")
def test_killed_service_leaves_a_readable_trace_and_comes_back(scene):
    scene.run(
        """
        start stop calls=66 stop calls=1
        record -p $target -e syscalls
        resume
        has_calls() { tracectl report syscalls 2>&1 | grep 'getppid.* 66 '; }
        await has_calls
        is_loaded() { grep -q 'bpf_prog_.*_on_fork' /proc/kallsyms; }
        is_loaded
        systemctl kill -s KILL tracer.service
        fails wait $recorder
        finish
        await tracectl status
        await fails is_loaded
        """
    )
    assert not is_complete(scene.trace) and calls(scene.trace) == 66


@pytest.mark.kernels("6.1", "6.12")
def test_configured_recording_survives_a_bad_reload(scene):
    scene.run(
        """
        config=/etc/tracer/tracer.conf
        cp $config original
        printf '[recording always]\\nall = yes\\nevents = syscalls\\nrotate_time = 1h\\n' >>$config
        printf '[recording ring]\\nall = yes\\nevents = syscalls\\nring = 8M\\n' >>$config
        systemctl reload tracer
        await tracectl snapshot ring -o early.trc
        started() { compgen -G '/var/lib/tracer/always/*.trc'; }
        await started
        echo 'frequency = often' >>$config
        fails systemctl reload tracer
        scripted calls=77
        tracectl snapshot ring -o ring.trc
        cp original $config
        systemctl restart tracer
        cp /var/lib/tracer/always/*.trc trace.trc
        journalctl -u tracer --no-pager >journal
        """
    )
    for trace in scene.trace, scene / "ring.trc":
        assert is_complete(trace) and calls(trace, "--comm", "scripted") == 77
    assert "tracer.conf:" in (scene / "journal").read_text()
