/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Which tasks are followed. */
#pragma once

#include "ring.h"

struct target_map {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct target);
};

extern struct target_map targets SEC(".maps");

#define TID_LIMIT (4 << 20) /* PID_MAX_LIMIT */

/* By the kernel's own tid: whether the task is in `targets`. Other tasks pay only for this bit. */
extern __u64 target_bits[TID_LIMIT / 64];
/* Events that were missed because the map would not answer. */
extern __u64 failed_lookups;

/* Either silences every source but process records. Programs may set the first. */
extern __u32 recording_paused;
extern __u32 recording_stopped;

/* The collector's pid namespace. */
extern __u32 pid_level;
extern __u64 pid_namespace;

/* The number in that namespace of the struct pid at the address; 0 if it has none. */
__u32 pid_number(__u64 address);

static __always_inline __u32 task_tid(struct task_struct *task)
{
	return pid_level ? pid_number((__u64)BPF_CORE_READ(task, thread_pid)) : (__u32)task->pid;
}

static __always_inline __u32 task_pid(struct task_struct *task)
{
	return pid_level ? pid_number((__u64)BPF_CORE_READ(task, group_leader, thread_pid))
			 : (__u32)task->tgid;
}

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* Dumpability has had three homes. */
struct mm_struct___plain_flags {
	unsigned long flags;
};

typedef struct {
	unsigned long __mm_flags[1];
} mm_flags_t;

struct mm_struct___bitmap_flags {
	mm_flags_t flags;
};

enum task_dumpable {
	TASK_DUMPABLE_OWNER = 1
};

struct task_exec_state {
	enum task_dumpable dumpable;
};

struct task_struct___exec_state {
	struct task_exec_state *exec_state;
};

/* Two words before Linux 6.3, one since; eight bytes in both. */
typedef struct {
	__u64 unread; /* Clang 19 crashes on the address of an empty member. */
} kernel_cap_t;

struct cred___capabilities {
	kernel_cap_t cap_permitted;
};

/* Only a sign of Linux 6.2 or later. */
struct bpf_list_head___any {
};

#pragma clang attribute pop

static __always_inline bool task_is_dumpable(struct task_struct *task)
{
	struct task_struct___exec_state *recent = (void *)task;
	struct mm_struct___plain_flags *plain = (void *)task->mm;
	struct mm_struct___bitmap_flags *bitmap = (void *)task->mm;
	if (!task->mm)
		return true;
	if (bpf_core_field_exists(recent->exec_state))
		return recent->exec_state->dumpable == TASK_DUMPABLE_OWNER;
	if (bpf_core_field_exists(plain->flags))
		return (plain->flags & 3) == TASK_DUMPABLE_OWNER;
	return (bitmap->flags.__mm_flags[0] & 3) == TASK_DUMPABLE_OWNER;
}

/* ptrace's rule for a client without capabilities, which the daemon applied at the attach. */
static __noinline __attribute__((unused)) bool client_may_observe(struct task_struct *task)
{
	const struct cred *cred = task->real_cred;
	__u32 uid = settings.client_uid, gid = settings.client_gid;
	__u32 strangers = (cred->uid.val ^ uid) | (cred->euid.val ^ uid) | (cred->suid.val ^ uid) |
			  (cred->gid.val ^ gid) | (cred->egid.val ^ gid) | (cred->sgid.val ^ gid);
	struct user_namespace *ns = cred->user_ns;
	if (!task_is_dumpable(task))
		return false;
	if (ns->level)
		return !strangers || ns->owner.val == uid || ns->parent->owner.val == uid;
	__u64 capabilities;
	bpf_core_read(&capabilities, sizeof(capabilities),
		      &((struct cred___capabilities *)cred)->cap_permitted);
	return !(strangers | capabilities);
}

int target_drop(struct target *target, __u64 reason);

static __always_inline __u64 *target_bit_word(__u32 kernel_tid)
{
	return &target_bits[kernel_tid % TID_LIMIT / 64];
}

static __always_inline void target_bit_set(struct task_struct *task)
{
	__u32 tid = task->pid;
	__sync_fetch_and_or(target_bit_word(tid), 1ULL << tid % 64);
}

/* For a task whose bit may be wrong, because it has just been given its tid. */
static __always_inline struct target *target_renumbered(struct task_struct *task)
{
	__u32 tid = task->pid;
	if (*target_bit_word(tid) >> tid % 64 & 1)
		__sync_fetch_and_and(target_bit_word(tid), ~(1ULL << tid % 64));
	struct target *target = bpf_task_storage_get(&targets, task, NULL, 0);
	if (target)
		target_bit_set(task);
	return target;
}

/* The task's state whatever its status, or NULL. */
static __always_inline struct target *target_state(struct task_struct *task)
{
	__u32 tid = task->pid;
	if (!(*target_bit_word(tid) >> tid % 64 & 1))
		return NULL;
	struct target *target = bpf_task_storage_get(&targets, task, NULL, 0);
	/* Before Linux 6.2, a lookup fails if it has interrupted another on its CPU. */
	if (!target && !bpf_core_type_exists(struct bpf_list_head___any))
		__sync_fetch_and_add(&failed_lookups, 1);
	return target;
}

/* Whether the client may still see the task. If not, drops it. */
static __always_inline bool target_check(struct target *target, struct task_struct *task)
{
	if (!settings.own_tasks_only || client_may_observe(task))
		return true;
	target_drop(target, DROP_CREDENTIALS);
	return false;
}

/* The task's state if it is followed, even while the recording is paused; else NULL. */
static __always_inline struct target *target_even_if_paused(struct task_struct *task)
{
	struct target *target = target_state(task);
	if (!target || target->status != TARGET_LIVE || recording_stopped)
		return NULL;
	return target_check(target, task) ? target : NULL;
}

/* The task's state if its events are to be recorded now, else NULL. */
static __always_inline struct target *target_of(struct task_struct *task)
{
	return recording_paused ? NULL : target_even_if_paused(task);
}

static __always_inline struct target *target_current(void)
{
	return target_of(bpf_get_current_task_btf());
}
