"""A guest of its own, with more CPUs than one drain thread is allowed for."""

from pathlib import Path

import guest as vm
from support import load_cases as cases
from support.harness import TRACECTL, TRACERD, report
from support.load_checks import MARK, PROGRAMS, events

CPUS, COUNT = 16, 1000
SCRIPT = f"""
cd /root; PATH=/root:$PATH; . steps.bash
coproc crowd cpus {COUNT}
read -r <&"${{COPROC[0]}}"
record -p "$COPROC_PID" -e syscalls,sched --stacks --syscalls {MARK} --buffer 4M
echo >&"${{COPROC[1]}}"
read -r <&"${{COPROC[0]}}"
cat /proc/[0-9]*/task/*/comm 2>/dev/null | grep -c tracer-drain || true
interrupt
"""


def test_sixteen_busy_cpus(tmp_path):
    with vm.boot("6.12", cpus=CPUS) as guest:
        guest.put(
            "/root", TRACECTL, TRACERD, PROGRAMS / "crowd", Path(__file__).with_name("steps.bash")
        )
        helpers = int(guest.run(SCRIPT).stdout)
        guest.get("/root/trace.trc", tmp_path)
    trace = tmp_path / "trace.trc"
    assert 0 < helpers < CPUS // 2
    assert report(trace, "info")["lost"] == 0
    cases.busy_cpus(trace, COUNT, range(CPUS))
    assert not [event for event in events(trace) if event.get("late")]
