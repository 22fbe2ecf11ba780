"""Threads that preempt one another inside a probe's program must not share its variables."""

from collections import Counter

from support.harness import dump, workload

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
