/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The fields of the kernel's structures that several programs use. CO-RE finds each one by name
 * when the program loads, so the build needs no BTF. One program's own go in its file.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "arch.h"

#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000
#define TASK_UNINTERRUPTIBLE 2
#define KERNEL_COMM_SIZE 16

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

typedef struct {
	__u32 val;
} kuid_t;

typedef struct {
	__u32 val;
} kgid_t;

struct user_namespace {
	struct user_namespace *parent;
	int level;
	kuid_t owner;
};

struct cred {
	kuid_t uid, suid, euid;
	kgid_t gid, sgid, egid;
	struct user_namespace *user_ns;
};

struct mm_struct {
	unsigned long start_stack, arg_start, arg_end, env_end;
};

struct sched_entity {
	__u64 sum_exec_runtime;
};

struct task_struct {
	struct thread_info thread_info;
	unsigned int __state, flags;
	int exit_state, exit_code;
	unsigned int in_execve : 1;
	int pid, tgid;
	struct sched_entity se;
	struct mm_struct *mm;
	struct task_struct *real_parent, *group_leader;
	struct completion *vfork_done;
	struct pid *thread_pid;
	const struct cred *real_cred;
	struct css_set *cgroups;
	struct signal_struct *signal;
	__u64 utime, stime, start_time;
	unsigned long nvcsw, nivcsw, min_flt, maj_flt;
	char comm[KERNEL_COMM_SIZE];
	struct thread_struct thread;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop

/* The user's registers, as of the task's entry into the kernel. */
static __always_inline struct pt_regs *task_regs(struct task_struct *task)
{
	return (struct pt_regs *)bpf_task_pt_regs(task);
}

struct task_struct___placed {
	int on_cpu; /* A byte in recent kernels. */
} __attribute__((preserve_access_index));

static __always_inline bool task_is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED((struct task_struct___placed *)task, on_cpu);
}
