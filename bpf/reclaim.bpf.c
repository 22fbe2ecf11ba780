// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The time that a thread spends freeing memory before it can have any, and the OOM kill. */
#include "outside.h"

#define LEVEL_LIMIT 8
#define SIGKILL 9

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

enum cgroup_subsys_id {
	memory_cgrp_id
};

/* In pages. */
struct page_counter {
	struct {
		long counter;
	} usage;
	unsigned long watermark, high, max;
};

struct mem_cgroup {
	struct cgroup_subsys_state css;
	struct page_counter memory;
};

struct signal_struct {
	struct {
		int counter;
	} live;
	int group_exit_code;
	unsigned long maxrss;
	struct mm_struct *oom_mm;
};

#pragma clang attribute pop

struct memory_limit {
	__u64 name, bytes;
};

/*
 * Finds the innermost cgroup of the current task that is within an eighth of its limit. A victim
 * has given its memory back, so for a kill the highest use counts.
 */
__noinline int memory_limit_find(struct target *target, struct memory_limit *ret, __u64 time,
				 __u64 killed)
{
	if (!target || !ret || !bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id))
		return 0;
	struct css_set *set = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), cgroups);
	struct mem_cgroup *group;
	bpf_probe_read_kernel(
		&group, sizeof(group),
		(void *)set + bpf_core_field_offset(struct css_set, subsys) +
			sizeof(group) * bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id));
	for (int i = 0; i < LEVEL_LIMIT && group; i++) {
		__u64 limit = BPF_CORE_READ(group, memory.max);
		__u64 high = killed ? 0 : BPF_CORE_READ(group, memory.high);
		__u64 used = killed ? BPF_CORE_READ(group, memory.watermark)
				    : BPF_CORE_READ(group, memory.usage.counter);
		if (high && high < limit)
			limit = high;
		if (used >= limit - limit / 8) {
			ret->bytes = limit * settings.page_size;
			break;
		}
		group = (void *)BPF_CORE_READ(group, css.parent);
	}
	if (ret->bytes)
		ret->name = cgroup_identify(target, (__u64)BPF_CORE_READ(group, css.cgroup), time);
	return 0;
}

static __always_inline int reclaim_begin(void)
{
	struct target *target = target_state(bpf_get_current_task_btf());
	if (target)
		target->reclaim_since = bpf_ktime_get_ns();
	return 0;
}

static __always_inline int reclaim_end(__u64 pages, bool for_cgroup)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct target *target = target_state(task);
	__u64 since = target ? target->reclaim_since : 0;
	if (!since)
		return 0;
	target->reclaim_since = 0;
	if (!target_of(task))
		return 0;
	__u64 now = bpf_ktime_get_ns();
	struct memory_limit limit = { 0 };
	if (for_cgroup)
		memory_limit_find(target, &limit, now, false);
	/* Such as a write to memory.reclaim, which is no shortage. */
	if (for_cgroup && !limit.name)
		return 0;
	struct ticket ticket;
	RECORD_OF(reclaim, __u64 name;) * record;
	record = record_begin(&ticket, target, EVENT_reclaim, now, sizeof(*record));
	if (!record)
		return 0;
	record->event = (struct event_reclaim){ 0, limit.bytes, now - since, pages };
	record->name = limit.name;
	record_commit(&ticket, record);
	return 0;
}

SEC("tp_btf/mm_vmscan_direct_reclaim_begin")
int BPF_PROG(on_reclaim_begin)
{
	return reclaim_begin();
}

SEC("tp_btf/mm_vmscan_direct_reclaim_end")
int BPF_PROG(on_reclaim_end, unsigned long pages)
{
	return reclaim_end(pages, false);
}

SEC("tp_btf/mm_vmscan_memcg_reclaim_begin")
int BPF_PROG(on_cgroup_reclaim_begin)
{
	return reclaim_begin();
}

SEC("tp_btf/mm_vmscan_memcg_reclaim_end")
int BPF_PROG(on_cgroup_reclaim_end, unsigned long pages)
{
	return reclaim_end(pages, true);
}

__u64 last_victim = 0; /* Its start time. */

/* At the last thread's exit, since the tracepoint of the kill names the victim in several ways. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_victim_exit, struct task_struct *task)
{
	struct signal_struct *signal = task->signal;
	if (!signal->oom_mm || signal->live.counter || signal->group_exit_code != SIGKILL)
		return 0;
	struct target *target = target_of(task);
	/* Threads that end together can each find that they are the last. */
	__u64 victim = task->group_leader->start_time;
	if (!target || __sync_lock_test_and_set(&last_victim, victim) == victim)
		return 0;
	__u64 now = bpf_ktime_get_ns();
	struct memory_limit limit = { 0 };
	memory_limit_find(target, &limit, now, true);
	struct ticket ticket;
	RECORD_OF(oom_kill, __u64 name;) * record;
	record = record_begin(&ticket, target, EVENT_oom_kill, now, sizeof(*record));
	if (!record)
		return 0;
	record->event =
		(struct event_oom_kill){ 0, limit.bytes, signal->maxrss * settings.page_size };
	record->name = limit.name;
	record_commit(&ticket, record);
	return 0;
}
