"""Debian 12's kernels have no sched_exit_tp, so there a wait's stack is taken in an interrupt."""

from support.harness import dump, workload

NAP = 1 + 230  # clock_nanosleep, as these events number it.


def test_each_chosen_wait_gets_its_stack_with_no_hook_on_syscalls(guest, scene):
    guest.put("/opt/tests", workload("blocking"))
    scene.run(
        """
        tracectl record -e sched -- /opt/tests/blocking naps
        tracectl record -e sched -o hooks.trc -- sh -c 'grep -hs tp_name /proc/*/fdinfo/*; :' >hooks
        """
    )
    hooks = (scene / "hooks").read_text().split()
    hook = "sched_exit_tp" if guest.kernel == "backports" else "irq_work_entry"
    assert hook in hooks and "sys_exit" not in hooks
    events = dump(scene.trace, "--kind", "wakeup,wait,switch_out")
    chosen, napping = 0, False
    for event in events:
        if event["kind"] == "switch_out":
            napping = event["syscall"] == NAP
        chosen += event["kind"] == "wakeup" and napping and event["period_ns"] > 0
    naps = [e for e in events if e["kind"] == "wait" and e["syscall"] == NAP]
    assert len(naps) >= chosen > 100
    assert all({"naps_often", "naps_seldom"} & set(nap["stack"]) for nap in naps)
