"""A quiet ring sleeps through other people's programs, and not through its targets'."""

from support.harness import daemon, dump, needs_root, recording, running, tell, tracectl
from support.harness import wait_until
from support.service import descendants, proc_text

pytestmark = needs_root
PROGRAMS = 300
TIMER = 1


def wakeups_over_programs(collector, shell, trace):
    """Beyond those of its usual rounds, which a timer starts."""
    with recording(trace, "-t", collector, "-e", "sched"):
        tell(shell, f"for i in $(seq {PROGRAMS}); do /bin/true; done; echo")
    wakeups = dump(trace, "--kind", "wakeup")
    return sum(each["interrupt"] != TIMER for each in wakeups)


def test_only_a_targets_programs_wake_the_collector(tmp_path, trace):
    with daemon(tmp_path) as server, running("sh") as shell, running("sh") as other:
        options = ("-p", shell.pid, "-e", "cpu", "--ring", "1M", "--detach", "quiet")
        tracectl("record", *options, env=server.env)
        (collector,) = (
            pid for pid in descendants(server.pid) if "collect" in proc_text(pid, "comm")
        )
        seen = tmp_path / "collector.trc"
        assert wakeups_over_programs(collector, shell, seen) > PROGRAMS / 10
        wait_until(lambda: wakeups_over_programs(collector, other, seen) < PROGRAMS / 10, "quiet")
        child = int(tell(shell, "/bin/true & wait; echo $!"))
        tracectl("stop", "quiet", "-o", trace, env=server.env)
    paths = [event["path"] for event in dump(trace, "--kind", "mapping", "--pid", child)]
    assert any(path.endswith("/true") for path in paths), paths
