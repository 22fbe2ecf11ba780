// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Context switches and wake-ups. */
#include "target.h"

static __always_inline void emit_switch_out(struct target *target, __u64 now, bool preempt,
					    unsigned int state)
{
	struct ticket ticket;
	RECORD_OF(switch_out) * record;
	record = record_begin(&ticket, target, EVENT_switch_out, now, sizeof(*record));
	if (!record)
		return;
	bool blocked = !preempt && state;
	record->event.state = blocked ? TASK_BLOCKED : TASK_RUNNABLE;
	record->event.uninterruptible = blocked && state & TASK_UNINTERRUPTIBLE;
	record_commit(&ticket, record);
}

static __always_inline void emit_switch_in(struct target *target, __u64 now)
{
	struct ticket ticket;
	RECORD_OF(switch_in) * record;
	record = record_begin(&ticket, target, EVENT_switch_in, now, sizeof(*record));
	if (!record)
		return;
	record->event.flags = 0;
	record_commit(&ticket, record);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
	     unsigned int prev_state)
{
	struct target *leaving = target_of(prev), *coming = target_of(next);
	if (!leaving && !coming)
		return 0;
	__u64 now = bpf_ktime_get_ns();
	if (leaving)
		emit_switch_out(leaving, now, preempt, prev_state);
	if (coming)
		emit_switch_in(coming, now);
	return 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	struct target *target = target_of(task);
	if (!target)
		return 0;
	struct task_struct *waker = bpf_get_current_task_btf();
	struct event_wakeup event = { WAKER_TASK, task_pid(waker), task_tid(waker) };
	if (!waker->pid)
		event = (struct event_wakeup){ WAKER_INTERRUPT };
	else if (!event.waker_tid ||
		 (settings.restricted && !target_state(waker) && !client_may_observe(waker)))
		event = (struct event_wakeup){ WAKER_OTHER };

	struct ticket ticket;
	RECORD_OF(wakeup) * record;
	record = record_begin(&ticket, target, EVENT_wakeup, bpf_ktime_get_ns(), sizeof(*record));
	if (!record)
		return 0;
	record->event = event;
	record_commit(&ticket, record);
	return 0;
}
