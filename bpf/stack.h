/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Copies the current task's stacks for the writer to unwind. */
#pragma once

#include "target.h"
#include "wire/stack_limits.h"
#include "wire/stack_records.h"

#define HOLE_SHARE 8 /* This many pages that are stepped over count as one that is copied. */

#define BLIND_SHARE 16 /* Of the limit, for a stack whose top is unknown. */
#define PF_FORKNOEXEC 0x00000040
#define VFORK_REACH (64 << 10)
#define GO_HEAP_REACH (1ULL << 34)
#define REGS_RECORD_SIZE (sizeof(struct raw_stack_regs) + SAVED_REGISTER_COUNT * sizeof(__u64))

/* --stack-size; 0 takes only the registers. */
extern const volatile __u32 stack_copy_limit;

enum stack_part {
	STACK_KERNEL = 1,
	STACK_USER = 2,
};

struct task_struct___stack {
	unsigned long sas_ss_sp, sas_ss_size;
	struct completion *vfork_done;
} __attribute__((preserve_access_index));

struct mm_struct___stack {
	unsigned long end_code;
} __attribute__((preserve_access_index));

struct stack_span {
	__u64 sp, top; /* top is 0 if unknown. */
};

static __always_inline __u64 stack_span_start(const struct stack_span *span)
{
	return (span->sp - RED_ZONE_SIZE) & ~7ULL;
}

/* The top of the running goroutine's stack, or 0. */
__u64 goroutine_top(__u64 sp, __u64 goroutine);

/* The main thread's stack ends at start_stack; another's at its thread control block. */
static __always_inline __u64 stack_top(struct task_struct *task, __u64 sp, __u64 goroutine)
{
	__u64 top = task->mm->start_stack + sizeof(__u64), block = task_thread_pointer(task);
	if (top - sp <= STACK_SPAN_LIMIT)
		return top;
	/* A fork leaves the stack of whichever thread called it. */
	bool on_threads_stack = task->pid != task->tgid || task->flags & PF_FORKNOEXEC;
	/* But posix_spawn() borrows that thread's block, and runs on a small stack of its own. */
	__u64 reach =
		((struct task_struct___stack *)task)->vfork_done ? VFORK_REACH : STACK_SPAN_LIMIT;
	if (!on_threads_stack || block - sp > reach)
		return goroutine_top(sp, goroutine);
	/* Go keeps its own threads' blocks in its heap, among the goroutines and their stacks. */
	bool may_be_go = goroutine - sp + GO_HEAP_REACH <= 2 * GO_HEAP_REACH;
	return (may_be_go ? goroutine_top(sp, goroutine) : 0) ?: block;
}

static __always_inline void stack_save_registers(struct raw_stack_regs *record,
						 struct task_struct *task)
{
	bpf_probe_read_kernel(record->saved, SAVED_REGISTER_COUNT * sizeof(__u64), task_regs(task));
	record->thread_pointer = task_thread_pointer(task);
	record->tls_base = task_tls_base(task);
	record->flags = 0;
}

/*
 * A uprobe's program can be preempted between a stack and the record that it belongs to, and the
 * writer keeps a stack only for one round. A slot in front of both keeps the writer's clock from
 * passing them until the collector has read both; see bpf_ring_horizon().
 */
struct stack_hold {
	struct ticket ticket;
	struct raw_stack_hold *slot;
};

/* Gives the time for both. One that was read before the slot was taken could be past already. */
static __always_inline __u64 stack_hold_begin(struct stack_hold *hold, const struct target *target)
{
	hold->slot = record_begin(&hold->ticket, target, RAW_STACK_HOLD, 0, sizeof(*hold->slot));
	__u64 now = bpf_ktime_get_ns();
	if (hold->slot)
		hold->slot->header.time = now;
	return now;
}

/* Takes a zeroed one too. A program stays on its CPU, so the ring is the one that it began in. */
static __always_inline void stack_hold_end(const struct stack_hold *hold)
{
	if (!hold->slot)
		return;
	struct ring_place place;
	const volatile struct ring_header *ring = ring_of_this_cpu(&place);
	hold->slot->end = ring ? ring->head : 0;
	record_discard(&hold->ticket, hold->slot);
}

/* False if the current task has a user stack and the ring has no room for its registers. */
int stack_capture_user(struct target *target, __u64 time);

/* Of the sleeping task, or else of the context. */
static __always_inline void stack_capture_kernel(void *ctx, struct task_struct *sleeper,
						 struct target *target, __u64 time)
{
	struct ticket ticket;
	struct raw_stack_kernel *record =
		record_begin(&ticket, target, RAW_STACK_KERNEL, time, sizeof(*record));
	if (!record)
		return;
	long size = __builtin_constant_p(!sleeper) && !sleeper
			    ? bpf_get_stack(ctx, record->addresses, sizeof(record->addresses), 0)
			    : bpf_get_task_stack(sleeper, record->addresses,
						 sizeof(record->addresses), 0);
	record->header.size = size > 0 ? sizeof(record->header) + size : 0;
	record_commit(&ticket, record);
}

/* Call it just before writing the record, with that record's time. parts is enum stack_part. */
static __always_inline void stack_capture(void *ctx, struct target *target, __u64 time, int parts)
{
	/* Kernel frames alone would pass for the whole stack of a kernel thread. */
	if (parts & STACK_USER && !stack_capture_user(target, time))
		return;
	if (parts & STACK_KERNEL)
		stack_capture_kernel(ctx, NULL, target, time);
}
