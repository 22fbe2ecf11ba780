/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Why a runnable thread did not run: the parts that the scheduler's hooks go through each time. */
#pragma once

#include "cpu_state.h"
#include "outside.h"

#define LONG_TURN_NS 200000

/* Adds a turn that ends now to those that this CPU remembers. party is an enum party_type. */
int turn_remember(__u64 task, __u64 party, __u64 length);
/* Keeps how long each cgroup above the thread has been throttled so far. */
int throttles_note(struct target *target, __u64 group);
/* Writes the events for a long wait that has just ended on this CPU. */
int cpu_wait_explain(struct target *target, __u64 task, __u64 time, __u64 length);

/* The thread has become runnable. */
static __always_inline void cpu_wait_begin(struct target *target, struct task_struct *task)
{
	struct task_struct___grouped *grouped = (void *)task;
	if (!bpf_core_field_exists(grouped->sched_task_group->cfs_bandwidth))
		return;
	/* The kernel's summary of the quotas above a cgroup is wrong before Linux 6.6. */
	struct task_group *group = grouped->sched_task_group;
	for (int i = 0; group->cfs_bandwidth.quota <= 0; i++)
		if (!(group = group->parent) || i == THROTTLE_LEVELS - 1)
			return;
	throttles_note(target, (__u64)BPF_CORE_READ(grouped, sched_task_group));
}

/* For how long a thread that is known to be runnable has been so. */
static __always_inline __s64 cpu_wait_length(const struct turn *turn, __u64 now)
{
	return now - (turn->since > turn->ready_since ? turn->since : turn->ready_since);
}

static __always_inline void cpu_wait_end(struct target *target, struct task_struct *task,
					 __u64 time)
{
	__s64 length = cpu_wait_length(&target->turn, time);
	if (length >= CPU_WAIT_LEAST_NS && target->turn.place != PLACE_UNKNOWN)
		cpu_wait_explain(target, address_of(task), time, length);
	target->throttles_noted = false;
}
