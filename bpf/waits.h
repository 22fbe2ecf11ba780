/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the programs that describe waits share. */
#pragma once

#include "files.h"
#include "stack.h"
#include "wire/syscall_rules.h"
#include "wire/wait_records.h"

#define RWSEM_WRITER_OR_WAITERS 3

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rw_semaphore {
	struct {
		long counter;
	} count;
};

struct mm_struct___locked {
	struct rw_semaphore mmap_lock;
};

/* With PREEMPT_RT. The count is negative until a writer comes. */
struct rwbase_rt {
	struct {
		int counter;
	} readers;
};

struct mm_struct___rt {
	struct {
		struct rwbase_rt rwbase;
	} mmap_lock;
};

#pragma clang attribute pop

struct self_interrupt_map {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
};

/* Writing to a CPU's event makes that CPU interrupt itself. */
extern struct self_interrupt_map self_interrupts SEC(".maps");
extern const volatile bool waits_end_in_interrupt;

/* Every wait this long gets its stacks, while the budget lasts. 0 turns wait stacks off. */
extern const volatile __u64 wait_threshold_ns;
/* The budget: one stack in so much time, on each CPU. */
extern const volatile __u64 wait_budget_ns;
extern const volatile struct syscall_rule syscall_rules[SYSCALL_RULE_COUNT];

static __always_inline const volatile struct syscall_rule *rule_for(__u64 nr)
{
	barrier_var(nr);
	if (nr >= SYSCALL_RULE_COUNT)
		nr = SYSCALL_RULE_COUNT - 1;
	/* Older verifiers must see the bound on the very register that indexes. */
	barrier_var(nr);
	return &syscall_rules[nr];
}

/* 1 + the number of the syscall by which the task entered the kernel, or 0. */
static __always_inline __u32 task_syscall(struct task_struct *task)
{
	__u64 id = regs_syscall_id(task_regs(task));
	if (id >= SYSCALL_NR_32BIT || task->flags & PF_KTHREAD)
		return 0;
	return 1 + id + (task_syscall_is_32bit(task) ? SYSCALL_NR_32BIT : 0);
}

/* The same as an event has it, where the number also says which architecture's it is. */
static __always_inline __u32 syscall_for_event(__u32 syscall)
{
	return SYSCALL_BASE && syscall ? syscall + SYSCALL_BASE : syscall;
}

static __always_inline __u64 task_first_argument(struct task_struct *task, __u32 syscall)
{
	__u64 args[6];
	regs_syscall_arguments(task_regs(task), syscall > SYSCALL_NR_32BIT, args);
	return args[0];
}

/* Reading its memory would wait for this lock, which may be the very thing that hangs. */
static __always_inline bool memory_is_readable(struct task_struct *task)
{
	struct mm_struct___locked *mm = (void *)task->mm;
	if (!mm || task->flags & PF_KTHREAD)
		return false;
	if (bpf_core_field_exists(mm->mmap_lock.count))
		return !(mm->mmap_lock.count.counter & RWSEM_WRITER_OR_WAITERS);
	return ((struct mm_struct___rt *)mm)->mmap_lock.rwbase.readers.counter < 0;
}

/* Follows the wait's stack records. Fills in the futex; the caller commits the record. */
static __always_inline struct raw_wait *wait_begin(struct ticket *ticket, struct target *target,
						   struct task_struct *task, __u64 time,
						   __u32 syscall)
{
	struct raw_wait *record = record_begin(ticket, target, RAW_WAIT, time, sizeof(*record));
	if (!record)
		return NULL;
	bool is_futex = syscall && rule_for(syscall - 1)->flags & RULE_FUTEX;
	record->flags = record->owner_tid = record->file = record->polled_file = 0;
	record->syscall = syscall_for_event(syscall);
	record->one_in = 1;
	record->futex = is_futex ? task_first_argument(task, syscall) : 0;
	return record;
}

int epoll_note_ready(struct target *target, __u64 epoll_file);
/* At the exit of poll, select or epoll: the id of the file that ended the wait, or 0. */
__u64 polled_file(struct target *target, long ret, __u64 time);

/* A thread whose wait was chosen is about to be switched in. */
static __always_inline void wait_resumes(void *ctx, struct target *target, struct task_struct *task)
{
	long size = bpf_get_task_stack(task, target->wait_frames, sizeof(target->wait_frames), 0);
	target->wait_frames_size = size > 0 ? size : 0;
	target->wait_ready_file = 0;
	__u32 syscall = target->wait_syscall;
	if (rule_for(syscall - 1)->poll_method == POLL_EPOLL)
		epoll_note_ready(target,
				 (__u64)task_file(task, task_first_argument(task, syscall)));
	__u32 nothing = 0;
	if (waits_end_in_interrupt)
		bpf_perf_event_output(ctx, &self_interrupts, BPF_F_CURRENT_CPU, &nothing,
				      sizeof(nothing));
}

/* Before the end of a syscall in which a wait was chosen: the user stack is still the wait's. */
static __always_inline void wait_explain(struct target *target, struct task_struct *task,
					 __u64 time, __u64 file, __u64 polled)
{
	struct ticket ticket;
	struct raw_stack_kernel *frames =
		record_begin(&ticket, target, RAW_STACK_KERNEL, time,
			     sizeof(frames->header) + sizeof(target->wait_frames));
	if (frames) {
		bpf_probe_read_kernel(frames->addresses, sizeof(target->wait_frames),
				      target->wait_frames);
		frames->header.size = sizeof(frames->header) + target->wait_frames_size;
		record_commit(&ticket, frames);
	}
	stack_capture_user(target, time);
	struct raw_wait *record = wait_begin(&ticket, target, task, time, target->wait_syscall);
	if (record) {
		record->file = file;
		record->polled_file = polled;
		record_commit(&ticket, record);
	}
	target->wait_longest = 0;
}
