/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The scheduler's own figures for a task, from which a skipped hook's event is restored. */
#pragma once

#include "target.h"

#define TASK_WAKING 0x200

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rq {
	__u64 clock;
};

struct cfs_rq {
	struct rq *rq;
	struct task_group *tg;
};

struct sched_entity___queued {
	struct cfs_rq *cfs_rq;
};

/* Its times are on the run queue's clock. last_queued is 0 unless the task waits for a CPU. */
struct sched_info {
	__u64 run_delay, last_arrival, last_queued;
};

struct raw_spinlock {
	struct {
		__u32 unread;
	} raw_lock; /* 32 bits, which are 0 while it is free. */
};

struct task_struct___accounts {
	struct sched_entity___queued se;
	struct sched_info sched_info;
	struct raw_spinlock pi_lock;
	unsigned int in_iowait : 1, in_memstall : 1;
};

#pragma clang attribute pop

static __always_inline struct task_struct___accounts *accounts_of(struct task_struct *task)
{
	return (void *)task;
}

/* They need CONFIG_SCHED_INFO and CONFIG_FAIR_GROUP_SCHED, which distributions set. */
static __always_inline bool accounts_exist(void)
{
	return bpf_core_field_exists(accounts_of(NULL)->sched_info.run_delay) &&
	       bpf_core_field_exists(accounts_of(NULL)->se.cfs_rq);
}

/* As of the last switch or tick on the task's CPU. */
static __always_inline __u64 task_queue_clock(struct task_struct *task)
{
	return accounts_exist() ? accounts_of(task)->se.cfs_rq->rq->clock : 0;
}

/* All the time for which it has waited for a CPU, with a wait that is still going on. */
static __always_inline __u64 task_run_delay(struct task_struct *task)
{
	if (!accounts_exist())
		return 0;
	__u64 queued = accounts_of(task)->sched_info.last_queued;
	return accounts_of(task)->sched_info.run_delay +
	       (queued ? task_queue_clock(task) - queued : 0);
}

/* How long before this reading of the queue's clock it last got a CPU; negative if after it. */
static __always_inline __s64 task_arrived_before(struct task_struct *task, __u64 queue_clock)
{
	return accounts_exist() ? queue_clock - accounts_of(task)->sched_info.last_arrival : 0;
}

/* A waker holds this lock from before its hook until it has queued the task, or marked it. */
static __always_inline bool task_is_being_woken(struct task_struct *task)
{
	__u32 lock;
	bpf_core_read(&lock, sizeof(lock), &accounts_of(task)->pi_lock.raw_lock);
	barrier();
	return lock || task->__state == TASK_WAKING;
}

/* An enum waits_for_flag. The kernel marks stalls on memory only while it measures pressure. */
static __always_inline __u64 task_waits_for(struct task_struct *task)
{
	struct task_struct___accounts *accounts = accounts_of(task);
	__u64 flags = BPF_CORE_READ_BITFIELD_PROBED(accounts, in_iowait) * WAITS_FOR_IO;
	if (bpf_core_field_exists(accounts->in_memstall))
		flags |= BPF_CORE_READ_BITFIELD_PROBED(accounts, in_memstall) * WAITS_FOR_MEMORY;
	return flags;
}

static __always_inline void turn_note_accounts(struct turn *turn, struct task_struct *task)
{
	turn->voluntary = task->nvcsw;
	turn->involuntary = task->nivcsw;
	turn->cpu_ns = task->se.sum_exec_runtime;
	turn->queue_clock = task_queue_clock(task);
	turn->run_delay = accounts_exist() ? accounts_of(task)->sched_info.run_delay : 0;
}

static __always_inline __u64 time_between(__u64 time, __u64 earliest, __u64 latest)
{
	return time < earliest ? earliest : time > latest ? latest : time;
}
