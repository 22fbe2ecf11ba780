/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The records that say what a thread is, and what it has used. */
#pragma once

#include "target.h"

/* While this is set, new code does not wake the collector, so the targets' hooks must. */
extern __u32 mapping_wakeups_off;

typedef RECORD_OF(thread, char comm[KERNEL_COMM_SIZE];) thread_record;
typedef RECORD_OF(usage) usage_record;

static __always_inline __u64 copy_comm(char *to, const char *from)
{
	long size = bpf_probe_read_kernel_str(to, KERNEL_COMM_SIZE, from);
	return size > 0 ? size - 1 : 0;
}

static __always_inline void describe_thread(thread_record *record, struct task_struct *task)
{
	record->event = (struct event_thread){
		.start_ns = task->start_time,
		.parent_pid = pid_number(
			(__u64)BPF_CORE_READ(task, real_parent, group_leader, thread_pid)),
		.state = task->__state ? TASK_BLOCKED : TASK_RUNNING,
		.comm = SPAN_OF(record, comm, copy_comm(record->comm, task->comm)),
	};
}

static __always_inline void describe_usage(usage_record *record, struct task_struct *task,
					   bool last)
{
	record->event = (struct event_usage){
		.last = last,
		.cpu_ns = task->se.sum_exec_runtime,
		.user_ns = task->utime,
		.system_ns = task->stime,
		.minor_faults = task->min_flt,
		.major_faults = task->maj_flt,
		.voluntary_switches = task->nvcsw,
		.involuntary_switches = task->nivcsw,
	};
}

static __always_inline void emit_usage(struct target *target, struct task_struct *task, __u64 time,
				       bool last)
{
	struct ticket ticket;
	usage_record *record =
		process_record_begin(&ticket, target, EVENT_usage, time, sizeof(*record));
	if (!record)
		return;
	describe_usage(record, task, last);
	target->reported_cpu_ns = record->event.cpu_ns;
	record_commit(&ticket, record);
}

/* Starts to follow a thread in the middle of its life. */
static __always_inline void adopt(struct target *target, struct task_struct *task, __u64 time)
{
	struct ticket ticket;
	thread_record *record =
		process_record_begin(&ticket, target, EVENT_thread, time, sizeof(*record));
	target->status = TARGET_LIVE;
	target->turn.place = PLACE_UNKNOWN;
	if (!record)
		return;
	describe_thread(record, task);
	record_commit(&ticket, record);
	emit_usage(target, task, time, false);
}

/*
 * The exit is announced before the kernel frees the thread's memory and files, and while its CPU
 * time is still that of the last tick. Each switch out after that makes up the difference.
 */
static __always_inline void emit_teardown(struct task_struct *task)
{
	struct target *target = task->flags & PF_EXITING ? target_state(task) : NULL;
	if (!target || !target->exited || recording_stopped)
		return;
	struct ticket ticket;
	RECORD_OF(teardown) * record;
	record = process_record_begin(&ticket, target, EVENT_teardown, bpf_ktime_get_ns(),
				      sizeof(*record));
	if (!record)
		return;
	__u64 cpu_ns = task->se.sum_exec_runtime;
	record->header.tid = 0;
	record->event = (struct event_teardown){ target->tid, cpu_ns - target->reported_cpu_ns };
	target->reported_cpu_ns = cpu_ns;
	record_commit(&ticket, record);
}
