// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The paths of cgroups, and what tells a container. */
#include "outside.h"

#define PATH_ROOM 1024
#define COMPONENT_SIZE 256
#define FIRST_UTS_NAMESPACE 0xeffffffe /* Its inode, on every machine. */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct new_utsname {
	char nodename[HOST_NAME_SIZE];
};

struct uts_namespace {
	struct new_utsname name;
	struct {
		unsigned int inum;
	} ns;
};

struct nsproxy {
	struct uts_namespace *uts_ns;
};

struct task_struct___namespaced {
	struct nsproxy *nsproxy;
};

#pragma clang attribute pop

struct cgroup_walk {
	struct cgroup *cgroup;
	struct raw_file *record;
};

/* A cgroup begins with its own state, so its parent's state is its parent. */
static __always_inline struct cgroup *cgroup_parent(struct cgroup *cgroup)
{
	return (void *)BPF_CORE_READ(cgroup, self.parent);
}

static long cgroup_step(__u32 index, struct cgroup_walk *walk)
{
	struct cgroup *cgroup = walk->cgroup;
	struct raw_file *record = walk->record;
	__u64 at = record->name_size;
	if (at >= PATH_ROOM)
		return 1;
	long size = bpf_probe_read_kernel_str(record->name + at, COMPONENT_SIZE,
					      BPF_CORE_READ(cgroup, kn, name));
	if (size <= 0)
		return 1;
	record->name_size = at + size;
	walk->cgroup = cgroup_parent(cgroup);
	record->cut = cgroup_parent(walk->cgroup) != NULL;
	return !record->cut;
}

__noinline __u64 cgroup_identify(struct target *target, __u64 address, __u64 time)
{
	struct cgroup *cgroup = (void *)address;
	if (!target || !cgroup_parent(cgroup))
		return 0;
	__u64 id = file_id_of(address, BPF_CORE_READ(cgroup, kn, id));
	if (file_is_described(id))
		return id;
	struct ticket ticket;
	struct raw_file *record = record_begin(&ticket, target, RAW_FILE, time,
					       sizeof(*record) + PATH_ROOM + COMPONENT_SIZE);
	if (!record)
		return 0;
	record->id = id;
	record->type = FILE_PATH;
	record->cut = true;
	record->name_size = 0;
	struct cgroup_walk walk = { cgroup, record };
	bpf_loop(CGROUP_DEPTH_LIMIT, cgroup_step, &walk, 0);
	record_commit(&ticket, record);
	file_note_described(target, id);
	return id;
}

__noinline int placement_emit(struct target *target, __u64 address, __u64 time)
{
	if (!target || target->pid != target->tid)
		return 0;
	struct task_struct *task = (void *)address;
	struct task_struct___grouped *grouped = (void *)address;
	struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
	/* Where only version 1 is in use, the CPU controller's hierarchy will do. */
	if (!cgroup_parent(cgroup) && bpf_core_field_exists(grouped->sched_task_group))
		cgroup = BPF_CORE_READ(grouped, sched_task_group, css.cgroup);
	__u64 id = cgroup_identify(target, (__u64)cgroup, time);

	struct ticket ticket;
	struct raw_placement *record =
		record_begin(&ticket, target, RAW_PLACEMENT, time, sizeof(*record));
	if (!record)
		return 0;
	record->cgroup = id;
	struct uts_namespace *names =
		BPF_CORE_READ((struct task_struct___namespaced *)task, nsproxy, uts_ns);
	BPF_CORE_READ_INTO(&record->host, names, name.nodename);
	record->own_host = BPF_CORE_READ(names, ns.inum) != FIRST_UTS_NAMESPACE;
	record_commit(&ticket, record);
	return 0;
}
