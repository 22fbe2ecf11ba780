/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What the programs for causes outside the process share. Their global functions take the kernel's
 * objects as plain addresses, because Linux 6.1 lets no typed pointer into one.
 */
#pragma once

#include "files.h"
#include "wire/outside_records.h"

#define CGROUP_DEPTH_LIMIT 32

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
	const char *name;
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
};

struct cfs_bandwidth {
	__s64 period, quota; /* A quota is -1 if there is none. */
	__u64 throttled_time;
};

struct task_group {
	struct cgroup_subsys_state css;
	struct task_group *parent;
	struct cfs_bandwidth cfs_bandwidth;
};

struct task_struct___grouped {
	struct task_group *sched_task_group;
};

#pragma clang attribute pop

/* The same value, as a number that the verifier knows nothing of. */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address;
	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

/* Describes a cgroup as a file with its path, and gives the id; 0 for a root. */
__u64 cgroup_identify(struct target *target, __u64 cgroup, __u64 time);

/* Writes the thread's raw_placement record. */
int placement_emit(struct target *target, __u64 task, __u64 time);

/* A container's runtime moves a process to its cgroups; its host name is set by the next exec. */
static __always_inline void placement_check(struct target *target, struct task_struct *task,
					    __u64 time)
{
	if (target->placement == (__u64)task->cgroups)
		return;
	target->placement = (__u64)task->cgroups;
	placement_emit(target, address_of(task), time);
}

struct lock_request {
	__u64 file, owner; /* Kernel addresses. */
	__s64 start, end;
	__u32 type; /* enum file_lock_type */
	bool exclusive, waits;
};

/* Writes the file_lock event of a request that cannot be granted now. */
int file_lock_explain(struct target *target, struct lock_request *request, __u64 task, __u64 time);

/* After a call that may have connected the file. */
int connect_check(__u64 file, __u64 file_id);

/* After a call that made a descriptor from the one given, as accept() does. */
int accept_queue_check(struct target *target, __u64 file, __u64 file_id, __u64 time);
