// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Keeps the set of targets: at the attach, at a fork, and as tasks change cgroups. */
#include "outside.h"
#include "threads.h"

#define ANCESTOR_LIMIT 16 /* Generations born between the daemon's look and the attach. */

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1); /* The collector sets it. */
	__type(key, __u32);
	__type(value, __u32);
} wanted SEC(".maps");

/* 0 until the first targets are being marked; their thread events have this time. */
__u64 attach_time = 0;
int collector_tgid = 0;
__u32 mapping_wakeups_off = 0;

static __always_inline bool in_cgroup(struct task_struct *task)
{
	struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
	for (int i = 0; i < CGROUP_DEPTH_LIMIT && cgroup; i++) {
		if (BPF_CORE_READ(cgroup, kn, id) == settings.cgroup_id)
			return true;
		/* A cgroup begins with its own state, so its parent's state is its parent. */
		cgroup = (void *)BPF_CORE_READ(cgroup, self.parent);
	}
	return false;
}

static __always_inline bool is_listed(__u32 id, __u32 as)
{
	__u32 *listed = bpf_map_lookup_elem(&wanted, &id);
	return listed && *listed & as;
}

/* A process that was born after the list was made counts as its nearest listed ancestor does. */
__noinline int ancestry_is_wanted(__u64 leader)
{
	struct task_struct *task = (void *)leader;
	for (int i = 0; i < ANCESTOR_LIMIT && task; i++) {
		__u32 pid = pid_number((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
		__u32 *listed = bpf_map_lookup_elem(&wanted, &pid);
		if (listed && *listed & (WANTED_PROCESS | WANTED_NEVER))
			return *listed & WANTED_PROCESS;
		if (!pid || settings.no_children || settings.from_exec)
			break;
		task = BPF_CORE_READ(task, real_parent);
	}
	return false;
}

/* Whether the request names the task. The recorder would feed on its own events. */
static __always_inline bool is_wanted(struct task_struct *task)
{
	struct task_struct *parent = task->real_parent;
	if (task->tgid == collector_tgid || parent->tgid == collector_tgid ||
	    parent->real_parent->tgid == collector_tgid || !task_tid(task))
		return false;
	if (settings.all)
		return true;
	if (settings.cgroup_id)
		return in_cgroup(task);
	return is_listed(task_tid(task), WANTED_THREAD) ||
	       ancestry_is_wanted((__u64)BPF_CORE_READ(task, group_leader));
}

static __always_inline struct target *target_create(struct task_struct *task, __u64 time)
{
	struct target *target =
		bpf_task_storage_get(&targets, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	/* Of two CPUs that create it at once, as for a thread born during the attach, one fails. */
	if (!target)
		target = bpf_task_storage_get(&targets, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!target) {
		record_count_lost(EVENT_thread);
		return NULL;
	}
	target->pid = task_pid(task);
	target->tid = task_tid(task);
	target->since = time;
	target_bit_set(task);
	return target;
}

static __always_inline struct record header_for(const struct target *target, __u32 kind, __u64 time,
						__u32 size)
{
	return (struct record){ time, target->pid, target->tid, kind, RECORD_NO_CPU, size };
}

/* The collector runs this once, in its own context. */
SEC("raw_tp")
int learn_collector(void *ctx)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	pid_level = BPF_CORE_READ(pid, level);
	struct upid *entry = (void *)pid + bpf_core_field_offset(pid->numbers) +
			     (__u64)pid_level * bpf_core_type_size(struct upid);
	pid_namespace = (__u64)BPF_CORE_READ(entry, ns);
	collector_tgid = BPF_CORE_READ(task, tgid);
	return 0;
}

/* The kernel runs an iterator again for a task whose output did not fit. */
SEC("iter/task")
int mark_targets(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	if (!task || task->flags & PF_EXITING || !is_wanted(task))
		return 0;
	struct target *target = target_state(task);
	if (target && (target->born || target->status == TARGET_GONE))
		return 0;
	if (!(target = target_create(task, attach_time)))
		return 0;
	target->status = settings.from_exec ? TARGET_DORMANT : TARGET_LIVE;
	if (settings.from_exec || !target_check(target, task))
		return 0;

	thread_record thread = { header_for(target, EVENT_thread, attach_time, sizeof(thread)) };
	usage_record usage = { header_for(target, EVENT_usage, attach_time, sizeof(usage)) };
	describe_thread(&thread, task);
	if (!task->__state && !task_is_on_cpu(task))
		thread.event.state = TASK_RUNNABLE;
	describe_usage(&usage, task, false);
	bpf_seq_write(ctx->meta->seq, &thread, sizeof(thread));
	bpf_seq_write(ctx->meta->seq, &usage, sizeof(usage));
	return 0;
}

SEC("iter/task")
int last_usage(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct target *target = task ? target_state(task) : NULL;
	if (!target || target->status != TARGET_LIVE)
		return 0;
	usage_record usage = { header_for(target, EVENT_usage, bpf_ktime_get_ns(), sizeof(usage)) };
	describe_usage(&usage, task, true);
	bpf_seq_write(ctx->meta->seq, &usage, sizeof(usage));
	return 0;
}

/*
 * The parent may not be marked yet while the attach is under way, so the request is asked too: a
 * new task is then seen either here or by mark_targets.
 */
static __always_inline bool follows(struct task_struct *parent, struct task_struct *child)
{
	if (settings.all || settings.cgroup_id)
		return is_wanted(child);
	if (settings.no_children && child->tgid != parent->tgid)
		return false;
	struct target *state = target_state(parent);
	/* One that started after the attach, and is not followed, has only inherited a number. */
	if (!state)
		return !settings.from_exec && parent->start_time <= attach_time &&
		       is_wanted(parent);
	if (state->status != TARGET_LIVE || !target_check(state, parent))
		return false;
	return !settings.no_children || is_listed(state->pid, WANTED_PROCESS);
}

static __always_inline int task_born(struct task_struct *parent, struct task_struct *child)
{
	struct target *known = target_renumbered(child);
	if (known && known->born)
		return 0;
	if (!attach_time || recording_stopped || !follows(parent, child))
		return 0;
	__u64 now = bpf_ktime_get_ns();
	struct target *target = target_create(child, now);
	if (!target)
		return 0;
	target->born = true;
	target->turn = (struct turn){ .place = PLACE_RUNNABLE, .since = now };
	target->status = TARGET_LIVE;

	struct ticket ticket;
	RECORD_OF(fork, char comm[KERNEL_COMM_SIZE];) * record;
	record = process_record_begin(&ticket, target, EVENT_fork, now, sizeof(*record));
	if (!record)
		return 0;
	record->event = (struct event_fork){
		.start_ns = child->start_time,
		.parent_pid = task_pid(parent),
		.parent_tid = task_tid(parent),
		.comm = SPAN_OF(record, comm, copy_comm(record->comm, child->comm)),
	};
	ticket.wake |= mapping_wakeups_off && child->pid == child->tgid;
	record_commit(&ticket, record);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
	return task_born(parent, child);
}

/* Finds the work done, unless the kernel has skipped on_fork. */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork_spare, struct task_struct *parent, struct task_struct *child)
{
	return task_born(parent, child);
}

static __always_inline void review_membership(struct task_struct *task)
{
	if (!attach_time || recording_stopped || task->flags & PF_EXITING)
		return;
	struct target *target = target_state(task);
	bool followed = target && target->status != TARGET_GONE;
	if (followed == is_wanted(task))
		return;
	__u64 now = bpf_ktime_get_ns();
	if (followed)
		target_drop(target, DROP_CGROUP);
	else if ((target = target_create(task, now)))
		adopt(target, task, now);
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_cgroup_move, struct cgroup *cgroup, const char *path, struct task_struct *task)
{
	review_membership(task);
	return 0;
}

/* That tracepoint names only the leader of a process that moves; its threads are met here. */
SEC("tp_btf/sched_switch")
int BPF_PROG(on_cgroup_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	review_membership(next);
	return 0;
}
