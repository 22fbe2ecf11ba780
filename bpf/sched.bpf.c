// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Wake-ups, and who made them. */
#include "switches.h"

/* Loopback packets are received in a softirq that the sender's own syscall runs. */
static __always_inline bool is_sender(const struct cpu_state *cpu, struct task_struct *waker)
{
	if (cpu->hard || cpu->soft != 1 + INTERRUPT_NETWORK || !waker->pid)
		return false;
	__u32 syscall = task_syscall(waker);
	return syscall && rule_for(syscall - 1)->flags & RULE_SENDS;
}

static __always_inline void waker_identify(struct raw_wakeup *wakeup, const struct cpu_state *cpu,
					   struct task_struct *waker)
{
	__u32 serving = cpu->hard ?: cpu->soft, tid;
	if (!waker->pid || (serving && !is_sender(cpu, waker))) {
		wakeup->waker = WAKER_INTERRUPT;
		wakeup->interrupt = serving ? serving - 1 : INTERRUPT_OTHER;
	} else if (!(tid = task_tid(waker)) || is_stranger(waker)) {
		wakeup->waker = WAKER_OTHER;
	} else {
		wakeup->waker_pid = task_pid(waker);
		wakeup->waker_tid = tid;
	}
}

/* Of a waker that is no target, only root may see the kernel stack, and nobody the user stack. */
static __always_inline void emit_chosen_wakeup(void *ctx, struct target *target,
					       struct raw_wakeup *wakeup,
					       const struct cpu_state *cpu, __u64 now)
{
	struct target *waker = NULL;
	if (wakeup->waker == WAKER_TASK) {
		waker = target_current();
		bpf_get_current_comm(wakeup->waker_comm, sizeof(wakeup->waker_comm));
		if (waker || !settings.restricted)
			stack_capture_kernel(ctx, NULL, waker ?: target, now);
		if (waker)
			stack_capture_user(waker, now);
	} else if (cpu->hard == 1 + INTERRUPT_DEVICE) {
		bpf_probe_read_kernel_str(wakeup->waker_comm, sizeof(wakeup->waker_comm),
					  cpu->device);
	}
	struct ticket ticket;
	struct raw_wakeup *record =
		record_begin(&ticket, waker ?: target, RAW_WAKEUP, now, sizeof(*record));
	if (!record)
		return;
	wakeup->header = record->header;
	*record = *wakeup;
	record_commit(&ticket, record);
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	struct target *target = target_of(task);
	struct cpu_state *cpu = target ? cpu_state() : NULL;
	if (!cpu || hook_is_dropped())
		return 0;
	/* Before the time is taken: a switch out that came first has then taken its own. */
	turn_note_wakeup(&target->turn);
	__u64 now = target->turn.ready_since = bpf_ktime_get_ns();
	cpu_wait_begin(target, task);
	if (switches_are_thinned(target) && wakeup_thin(target, now))
		return 0;
	struct raw_wakeup wakeup = { .pid = target->pid, .tid = target->tid };
	wakeup.period_ns = wait_choose(target, task, cpu, now);
	waker_identify(&wakeup, cpu, bpf_get_current_task_btf());
	if (wakeup.period_ns) {
		emit_chosen_wakeup(ctx, target, &wakeup, cpu, now);
		return 0;
	}
	struct ticket ticket;
	RECORD_OF(wakeup) * record;
	record = record_begin(&ticket, target, EVENT_wakeup, now, sizeof(*record));
	if (!record)
		return 0;
	record->event = (struct event_wakeup){ wakeup.waker, wakeup.waker_pid, wakeup.waker_tid,
					       wakeup.interrupt };
	record_commit(&ticket, record);
	return 0;
}
