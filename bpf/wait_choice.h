/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Which waits get stacks. A wait's length is known at its wake-up, so that is where it is chosen
 * and the waker's stack taken. Its kernel stack is taken just before the thread runs, and its user
 * stack once it does: see wait_end.bpf.c.
 */
#pragma once

#include "cpu_state.h"
#include "waits.h"

#define TASK_HALTED 0x800c /* Stopped, traced or frozen: after its syscall's exit, if any. */
#define BUDGET_BURST 128
#define BUDGET_LEVEL_LIMIT 16

/* How often the threshold has doubled, because more waits qualify than the budget allows. */
static __always_inline __u32 budget_level(const struct cpu_state *cpu, __u64 now)
{
	__u64 burst = BUDGET_BURST * wait_budget_ns;
	if (!burst || cpu->busy_until <= now + burst)
		return 0;
	__u64 level = (cpu->busy_until - now) / burst;
	return level < BUDGET_LEVEL_LIMIT ? level : BUDGET_LEVEL_LIMIT;
}

static __always_inline void budget_charge(struct cpu_state *cpu, __u64 now)
{
	cpu->busy_until = (cpu->busy_until > now ? cpu->busy_until : now) + wait_budget_ns;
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
	if ((!target->wait_described || target->wait_provisional) &&
	    length > target->wait_longest) {
		target->wait_longest = length;
		target->wait_wants_frames = true;
		target->wait_frames_size = 0;
	}
	return period;
}
