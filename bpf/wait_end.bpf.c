// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * A wait's user stack can be read only once its thread runs again. Where syscalls are recorded,
 * on_sys_exit does that. But a hook there slows every syscall of the machine, so otherwise the
 * collector takes the first of these that the kernel allows.
 */
#include "waits.h"

const volatile bool waits_end_in_interrupt = false;

static __always_inline int wait_end(bool interrupted)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct target *target = target_state(task);
	if (!target || !target->wait_longest || !target_of(task))
		return 0;
	/* Should ours never have come, another interrupt must not give the wait a later stack. */
	if (interrupted && task_syscall(task) != target->wait_syscall)
		target->wait_longest = 0;
	else
		wait_explain(target, task, bpf_ktime_get_ns(), 0, 0);
	return 0;
}

SEC("tp_btf/sched_exit_tp")
int BPF_PROG(on_wait_scheduled)
{
	return wait_end(false);
}

/*
 * wait_resumes() raises this interrupt in the middle of the switch, where interrupts are off. It
 * arrives as soon as they are on again, which is in the woken thread. Only chosen waits pay for it.
 */
SEC("tp_btf/irq_work_entry")
int BPF_PROG(on_wait_interrupt)
{
	return wait_end(true);
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_wait_exit)
{
	return wait_end(false);
}
