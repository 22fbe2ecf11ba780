// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Context switches, wake-ups, and the choice of waits that get stacks. A wait's length is known at
 * its wake-up, so that is where it is chosen and the waker's stack taken. Its kernel stack is taken
 * just before the thread runs, and its user stack once it does: see wait_end.bpf.c.
 */
#include "waits.h"

#define TASK_HALTED 0x800c /* Stopped, traced or frozen: after its syscall's exit, if any. */
#define BUDGET_BURST 128
#define BUDGET_LEVEL_LIMIT 16

enum {
	TIMER_SOFTIRQ = 1,
	NET_TX_SOFTIRQ,
	NET_RX_SOFTIRQ,
	BLOCK_SOFTIRQ,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct irqaction {
	const char *name;
};

#pragma clang attribute pop

struct cpu_state {
	__u64 busy_until; /* Each stack is charged one threshold, which real time pays off. */
	const char *device;
	__u8 hard, soft; /* 1 + the enum interrupt_type that is being served, or 0. */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpu_states SEC(".maps");

const volatile __u64 wait_threshold_ns = 0;

static __always_inline struct cpu_state *cpu_state(void)
{
	__u32 key = 0;
	return bpf_map_lookup_elem(&cpu_states, &key);
}

/* How often the threshold has doubled, because more waits qualify than one a threshold. */
static __always_inline __u32 budget_level(const struct cpu_state *cpu, __u64 now)
{
	__u64 burst = BUDGET_BURST * wait_threshold_ns;
	if (!burst || cpu->busy_until <= now + burst)
		return 0;
	__u64 level = (cpu->busy_until - now) / burst;
	return level < BUDGET_LEVEL_LIMIT ? level : BUDGET_LEVEL_LIMIT;
}

static __always_inline void budget_charge(struct cpu_state *cpu, __u64 now)
{
	cpu->busy_until = (cpu->busy_until > now ? cpu->busy_until : now) + wait_threshold_ns;
}

/* A wait outside a syscall, such as for a page, has no later moment for its user stack. */
static __always_inline void describe_ahead(void *ctx, struct target *target,
					   struct task_struct *task, __u64 now)
{
	struct cpu_state *cpu = cpu_state();
	if (!cpu)
		return;
	__u32 one_in = 1 << budget_level(cpu, now);
	if (bpf_get_prandom_u32() & (one_in - 1))
		return;
	budget_charge(cpu, now);
	target->wait_described = true;
	stack_capture_user(target, now);
	stack_capture_kernel(ctx, NULL, target, now);
	struct ticket ticket;
	struct raw_wait *record = wait_begin(&ticket, target, task, now, 0);
	if (!record)
		return;
	record->flags = WAIT_ONGOING;
	record->one_in = one_in;
	record_commit(&ticket, record);
}

static __always_inline void switch_out(void *ctx, struct target *target, struct task_struct *task,
				       __u64 now, unsigned int state)
{
	bool halted = state & TASK_HALTED || task->flags & PF_EXITING;
	__u32 syscall = state && !halted ? task_syscall(task) : 0;
	target->has_switched = true;
	target->blocked_since = state ? now : 0;
	/* A preemption may come between a wait and the exit that describes it. */
	if (state)
		target->wait_syscall = syscall;

	struct ticket ticket;
	RECORD_OF(switch_out) * record;
	record = record_begin(&ticket, target, EVENT_switch_out, now, sizeof(*record));
	if (!record)
		return;
	record->event.state = state ? TASK_BLOCKED : TASK_RUNNABLE;
	record->event.uninterruptible = (state & TASK_UNINTERRUPTIBLE) != 0;
	record->event.syscall = syscall;
	record_commit(&ticket, record);
	if (wait_threshold_ns && state && !syscall)
		describe_ahead(ctx, target, task, now);
}

static __always_inline void switch_in(void *ctx, struct target *target, struct task_struct *task,
				      __u64 now)
{
	if (target->wait_wants_frames)
		wait_resumes(ctx, target, task);
	target->has_switched = true;
	target->wait_wants_frames = target->wait_described = false;
	target->blocked_since = 0;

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
		switch_out(ctx, leaving, prev, now, preempt ? 0 : prev_state);
	if (coming)
		switch_in(ctx, coming, next, now);
	return 0;
}

/* The period with which the wait that is ending was chosen, or 0. */
static __always_inline __u64 wait_choose(struct target *target, struct task_struct *task,
					 struct cpu_state *cpu, __u64 now)
{
	__u64 since = target->has_switched ? target->blocked_since : target->since;
	if (!wait_threshold_ns || !since || since >= now)
		return 0;
	__u64 length = now - since, period = wait_threshold_ns << budget_level(cpu, now);
	if (length < period && length <= (period >> 8) * bpf_get_prandom_u32() >> 24)
		return 0;
	if (!target->has_switched)
		target->wait_syscall = task->__state & TASK_HALTED ? 0 : task_syscall(task);
	if (!target->wait_syscall && !target->wait_described)
		return 0;
	budget_charge(cpu, now);
	if (!target->wait_described && length > target->wait_longest) {
		target->wait_longest = length;
		target->wait_wants_frames = true;
	}
	return period;
}

/* Loopback packets are received in a softirq that the sender's own syscall runs. */
static __always_inline bool is_sender(const struct cpu_state *cpu, struct task_struct *waker)
{
	if (cpu->hard || cpu->soft != 1 + INTERRUPT_NETWORK || !waker->pid)
		return false;
	__u32 syscall = task_syscall(waker);
	return syscall && rule_for(syscall - 1)->flags & RULE_SENDS;
}

/* A target that has been dropped for its new credentials still has its state. */
static __always_inline bool is_stranger(struct task_struct *waker)
{
	return settings.restricted && (settings.own_tasks_only || !target_state(waker)) &&
	       !client_may_observe(waker);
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
	if (!cpu)
		return 0;
	__u64 now = bpf_ktime_get_ns();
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

/*
 * An interrupt borrows whichever task is running, which must not be blamed for its wake-ups. BPF
 * cannot read the preemption count on every kernel, and these also tell which interrupt it is.
 */
static __always_inline int serve_hard(__u8 serving, const char *device)
{
	struct cpu_state *cpu = cpu_state();
	if (cpu) {
		cpu->hard = serving;
		cpu->device = device;
	}
	return 0;
}

SEC("tp_btf/hrtimer_expire_entry")
int BPF_PROG(on_timer_entry)
{
	return serve_hard(1 + INTERRUPT_TIMER, NULL);
}

SEC("tp_btf/hrtimer_expire_exit")
int BPF_PROG(on_timer_exit)
{
	return serve_hard(0, NULL);
}

SEC("tp_btf/irq_handler_entry")
int BPF_PROG(on_irq_entry, int irq, struct irqaction *action)
{
	return serve_hard(1 + INTERRUPT_DEVICE, BPF_CORE_READ(action, name));
}

SEC("tp_btf/irq_handler_exit")
int BPF_PROG(on_irq_exit)
{
	return serve_hard(0, NULL);
}

SEC("tp_btf/softirq_entry")
int BPF_PROG(on_softirq_entry, unsigned int vector)
{
	struct cpu_state *cpu = cpu_state();
	bool network = vector == NET_RX_SOFTIRQ || vector == NET_TX_SOFTIRQ;
	if (cpu)
		cpu->soft = 1 + (vector == TIMER_SOFTIRQ   ? INTERRUPT_TIMER
				 : vector == BLOCK_SOFTIRQ ? INTERRUPT_DISK
				 : network		   ? INTERRUPT_NETWORK
							   : INTERRUPT_OTHER);
	return 0;
}

SEC("tp_btf/softirq_exit")
int BPF_PROG(on_softirq_exit)
{
	struct cpu_state *cpu = cpu_state();
	if (cpu)
		cpu->soft = 0;
	return 0;
}
