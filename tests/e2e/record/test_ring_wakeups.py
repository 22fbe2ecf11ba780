"""A quiet ring sleeps through other people's programs, and not through its targets'."""

import time

from support.harness import daemon, dump, needs_root, run, running, tell, tracectl, wait_until
from support.service import descendants, proc_text, status_field

pytestmark = needs_root
PROGRAMS = 300


def wakeups_over_programs(collector):
    """Beyond those of its usual rounds, which with the writer's reports are under 20 a second."""
    start, before = time.monotonic(), int(status_field(collector, "voluntary_ctxt_switches"))
    run("sh", "-c", f"for i in $(seq {PROGRAMS}); do /bin/true; done")
    wakeups = int(status_field(collector, "voluntary_ctxt_switches")) - before
    return wakeups - 20 * (time.monotonic() - start)


def test_only_a_targets_programs_wake_the_collector(tmp_path, trace):
    with daemon(tmp_path) as server, running("sh") as shell:
        options = ("-p", shell.pid, "-e", "cpu", "--ring", "1M", "--detach", "quiet")
        tracectl("record", *options, env=server.env)
        (collector,) = (
            pid for pid in descendants(server.pid) if "collect" in proc_text(pid, "comm")
        )
        wait_until(lambda: wakeups_over_programs(collector) < PROGRAMS / 10, "its wake-ups to stop")
        child = int(tell(shell, "/bin/true & wait; echo $!"))
        tracectl("stop", "quiet", "-o", trace, env=server.env)
    paths = [event["path"] for event in dump(trace, "--kind", "mapping", "--pid", child)]
    assert any(path.endswith("/true") for path in paths), paths
