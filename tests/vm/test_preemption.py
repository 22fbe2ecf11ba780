"""Threads preempt one another inside the BPF programs, which must neither mix nor miss them."""

from collections import Counter

import pytest
from support.harness import dump, rows_by, workload

CALLS = 300


def test_preempted_probes_keep_their_own_arguments_and_stacks(guest, scene):
    guest.put("/opt/tests", workload("probed_rivals"))
    scene.run(f"tracectl record --call probed --stacks -- probed_rivals {CALLS} >threads")
    numbers = dict(map(int, line.split()) for line in (scene / "threads").read_text().splitlines())
    calls = [event for event in dump(scene.trace, "--kind", "call") if event["kind"] == "call"]
    assert Counter(numbers[call["tid"]] for call in calls) == {
        0: 10 * CALLS,
        **dict.fromkeys((1, 2, 3), CALLS),
    }
    for call in calls:
        assert int(call["args"][0], 16) == numbers[call["tid"]], call
        assert call["stack"][:2] == ["probed", "rival"] and "[truncated]" not in call["stack"], call
        assert not call.get("late"), call


@pytest.mark.kernels("backports")
def test_a_thread_preempted_in_a_hook_does_not_hide_the_syscalls_of_others(scene):
    scene.run(
        """
        tracectl record -e syscalls -- taskset -c 0 bash -c \\
            'for _ in {1..4}; do scripted calls=2000 thread calls=2000 fork calls=1000 & done; wait'
        """
    )
    # The shell asks for its parent too.
    rows = rows_by("name", scene.trace, "syscalls", "--comm", "scripted")
    assert rows["getppid"]["calls"] == 20000
