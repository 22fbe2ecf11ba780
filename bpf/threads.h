/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The records that say what a thread is, and what it has used. */
#pragma once

#include "target.h"

/* While this is set, new code does not wake the collector, so a fork or an exec must. */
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
		/* A thread that is runnable corrects this at its first switch. */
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
	record_commit(&ticket, record);
}

/* Starts to follow a thread in the middle of its life. */
static __always_inline void adopt(struct target *target, struct task_struct *task, __u64 time)
{
	struct ticket ticket;
	thread_record *record =
		process_record_begin(&ticket, target, EVENT_thread, time, sizeof(*record));
	target->status = TARGET_LIVE;
	if (!record)
		return;
	describe_thread(record, task);
	record_commit(&ticket, record);
	emit_usage(target, task, time, false);
}
