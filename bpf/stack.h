/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Copies the current task's stacks for the writer to unwind. */
#pragma once

#include "stack_records.h"
#include "target.h"

#define STACK_SPAN_LIMIT (8 << 20)   /* How far above the stack pointer its top may be. */
#define STACK_COPY_LIMIT (256 << 10) /* Of resident bytes. */
#define STACK_BLIND_LIMIT (32 << 10) /* Where the top is unknown. */

enum stack_part {
	STACK_KERNEL = 1,
	STACK_USER = 2,
};

struct stack_copy {
	struct target *target;
	__u64 time, next, end, copied;
	bool blind;
};

static long stack_copy_page(__u32 index, struct stack_copy *copy)
{
	__u64 address = copy->next, size = PAGE_SIZE - address % PAGE_SIZE;
	if (address >= copy->end || copy->copied >= STACK_COPY_LIMIT)
		return 1;
	copy->next += size;
	if (size > copy->end - address)
		size = copy->end - address;
	barrier_var(size);
	__u8 probe;
	/* A page that was never touched is a hole in a large frame, not the stack's end. */
	if (size > PAGE_SIZE || bpf_probe_read_user(&probe, 1, (void *)address))
		return copy->blind;

	struct ticket ticket;
	struct raw_stack_memory *record = record_begin(&ticket, copy->target, RAW_STACK_MEMORY,
						       copy->time, sizeof(*record) + size);
	if (!record)
		return 1;
	record->address = address;
	if (bpf_probe_read_user(record->bytes, size, (void *)address))
		record->header.size = 0;
	record_commit(&ticket, record);
	copy->copied += size;
	return 0;
}

/* The main thread's stack ends at start_stack; another's at its thread control block. */
static __always_inline __u64 stack_top(struct task_struct *task, __u64 sp)
{
	__u64 top = task->mm->start_stack + sizeof(__u64), block = task->thread.fsbase;
	if (top - sp <= STACK_SPAN_LIMIT)
		return top;
	return block - sp <= STACK_SPAN_LIMIT ? block : 0;
}

static __always_inline void stack_capture_user(struct target *target, __u64 time)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (!task->mm || task->flags & PF_KTHREAD)
		return;
	struct ticket ticket;
	struct raw_stack_regs *record =
		record_begin(&ticket, target, RAW_STACK_REGS, time, sizeof(*record));
	if (!record)
		return;
	bpf_probe_read_kernel(&record->r15, 21 * sizeof(__u64), (void *)bpf_task_pt_regs(task));
	__u64 sp = record->sp, top = stack_top(task, sp);
	record->fs_base = task->thread.fsbase;
	record->top = top;
	record_commit(&ticket, record);

	struct stack_copy copy = { target, time, sp, top ?: sp + STACK_BLIND_LIMIT, 0, !top };
	bpf_loop(STACK_SPAN_LIMIT / PAGE_SIZE, stack_copy_page, &copy, 0);
}

static __always_inline void stack_capture_kernel(void *ctx, struct target *target, __u64 time)
{
	struct ticket ticket;
	struct raw_stack_kernel *record =
		record_begin(&ticket, target, RAW_STACK_KERNEL, time, sizeof(*record));
	if (!record)
		return;
	long size = bpf_get_stack(ctx, record->addresses, sizeof(record->addresses), 0);
	record->header.size = size > 0 ? sizeof(record->header) + size : 0;
	record_commit(&ticket, record);
}

/* Call it just before writing the record, with that record's time. parts is enum stack_part. */
static __always_inline void stack_capture(void *ctx, struct target *target, __u64 time, int parts)
{
	if (parts & STACK_KERNEL)
		stack_capture_kernel(ctx, target, time);
	if (parts & STACK_USER)
		stack_capture_user(target, time);
}
