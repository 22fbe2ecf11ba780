// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Explains a long wait for a CPU: its cgroup was throttled, or another task had the CPU. */
#include "cpu_waits.h"

#include "threads.h"

#define THROTTLE_SHIFT 10 /* So that over an hour fits in 32 bits. */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___affine {
	int nr_cpus_allowed;
	const __u64 *cpus_ptr;
};

#pragma clang attribute pop

__noinline int turn_remember(__u64 address, __u64 party, __u64 length)
{
	struct cpu_state *cpu = cpu_state();
	if (!cpu)
		return 0;
	struct task_struct *leader = BPF_CORE_READ((struct task_struct *)address, group_leader);
	struct past_turn *turn = &cpu->turns[++cpu->last_turn % PAST_TURN_COUNT];
	__u64 now = bpf_ktime_get_ns();
	*turn = (struct past_turn){ now - length, now, party };
	if (party != PARTY_TARGET && party != PARTY_TASK)
		return 0;
	if ((turn->pid = pid_number((__u64)BPF_CORE_READ(leader, thread_pid))))
		BPF_CORE_READ_STR_INTO(&turn->comm, leader, comm);
	else
		turn->party = PARTY_OTHER;
	return 0;
}

static __always_inline __u32 group_throttled(struct task_group *group)
{
	return BPF_CORE_READ(group, cfs_bandwidth.throttled_time) >> THROTTLE_SHIFT;
}

__noinline int throttles_note(struct target *target, __u64 address)
{
	struct task_group *group = (void *)address;
	if (!target || !bpf_core_field_exists(group->cfs_bandwidth))
		return 0;
	for (int i = 0; i < THROTTLE_LEVELS && group; i++) {
		target->throttled[i] = group_throttled(group);
		group = BPF_CORE_READ(group, parent);
	}
	target->throttles_noted = true;
	return 0;
}

/* The kernel adds a throttle's length to its cgroup's total as it ends. Gives what it explains. */
__noinline __u64 throttle_explain(struct target *target, __u64 task, __u64 time, __u64 length)
{
	struct task_group *group = NULL;
	if (!target || !bpf_core_field_exists(group->cfs_bandwidth))
		return 0;
	group = BPF_CORE_READ((struct task_struct___grouped *)task, sched_task_group);
	__u64 throttled = 0;
	for (int i = 0; i < THROTTLE_LEVELS && group; i++) {
		throttled = (__u64)(group_throttled(group) - target->throttled[i])
			    << THROTTLE_SHIFT;
		if (throttled)
			break;
		group = BPF_CORE_READ(group, parent);
	}
	__s64 quota = BPF_CORE_READ(group, cfs_bandwidth.quota);
	if (!throttled || quota <= 0)
		return 0;
	if (throttled > length)
		throttled = length;

	__u64 name = cgroup_identify(target, (__u64)BPF_CORE_READ(group, css.cgroup), time);
	struct ticket ticket;
	RECORD_OF(throttle, __u64 name;) * record;
	record = record_begin(&ticket, target, EVENT_throttle, time, sizeof(*record));
	if (!record)
		return throttled;
	record->event = (struct event_throttle){ 0, throttled, quota,
						 BPF_CORE_READ(group, cfs_bandwidth.period) };
	record->name = name;
	record_commit(&ticket, record);
	return throttled;
}

/*
 * The slot of the turn at a random moment of the wait, so that over many waits each rival gets its
 * share. A moment in no long turn goes to the task that has just left.
 */
__noinline int rival_choose(struct cpu_state *cpu, __u64 time, __u64 length)
{
	if (!cpu)
		return -1;
	__u32 last = cpu->last_turn % PAST_TURN_COUNT;
	__u64 known = time - cpu->turns[(last + 1) % PAST_TURN_COUNT].start;
	__u64 moment =
		time -
		(((known < length ? known : length) >> 8) * (bpf_get_prandom_u32() >> 16) >> 8);
	for (int i = 0; i < PAST_TURN_COUNT; i++)
		if (moment - cpu->turns[i].start < cpu->turns[i].end - cpu->turns[i].start)
			return i;
	/* The hook at the switch may have been skipped. */
	return cpu->turns[last].end + LONG_TURN_NS >= time ? (int)last : -1;
}

__noinline int cpu_wait_explain(struct target *target, __u64 address, __u64 time, __u64 length)
{
	struct cpu_state *cpu = cpu_state();
	if (!target || !cpu)
		return 0;
	if (target->throttles_noted)
		length -= throttle_explain(target, address, time, length);
	if (length < CPU_WAIT_LEAST_NS)
		return 0;
	int slot = rival_choose(cpu, time, length);

	struct ticket ticket;
	RECORD_OF(cpu_wait, char comm[KERNEL_COMM_SIZE];) * record;
	record = record_begin(&ticket, target, EVENT_cpu_wait, time, sizeof(*record));
	if (!record)
		return 0;
	struct task_struct___affine *task = (void *)address;
	record->event = (struct event_cpu_wait){
		.duration_ns = length,
		.allowed_cpus = BPF_CORE_READ(task, nr_cpus_allowed),
	};
	bpf_probe_read_kernel(&record->event.affinity, sizeof(__u64),
			      BPF_CORE_READ(task, cpus_ptr));
	if (slot >= 0) {
		const struct past_turn *turn = &cpu->turns[slot & (PAST_TURN_COUNT - 1)];
		record->event.rival = turn->party;
		record->event.rival_pid = turn->pid;
		record->event.rival_comm =
			SPAN_OF(record, comm, copy_comm(record->comm, turn->comm));
	}
	record_commit(&ticket, record);
	return 0;
}
