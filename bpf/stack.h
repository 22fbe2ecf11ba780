/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Copies the current task's stacks for the writer to unwind. */
#pragma once

#include "stack_limits.h"
#include "stack_records.h"
#include "target.h"

#define RED_ZONE_SIZE 128
#define BLIND_SHARE 16	    /* Of the limit, for a stack whose top is unknown. */
#define HOLE_SHARE 8	    /* Of a page, for the fault that finds it missing. */
#define HOLE_TRUST_NS 32768 /* For each page: about forty times what probing it costs. */
#define PF_FORKNOEXEC 0x00000040
#define GO_HEAP_HIGH_HALF 0xc0
/* In a ucontext_t, which the kernel aligns to 16 under at most 16 KiB of vector registers. */
#define CONTEXT_STACK_OFFSET 16
#define CONTEXT_SP_OFFSET 160
#define CONTEXT_ALIGNMENT 16
#define CONTEXT_PLACES 1024

/* --stack-size; 0 takes only the registers. */
extern const volatile __u32 stack_copy_limit;

extern struct stack_hole stack_holes[STACK_HOLE_COUNT];

enum stack_part {
	STACK_KERNEL = 1,
	STACK_USER = 2,
};

struct task_struct___stack {
	unsigned long sas_ss_sp, sas_ss_size;
} __attribute__((preserve_access_index));

struct mm_struct___stack {
	unsigned long end_code;
} __attribute__((preserve_access_index));

struct stack_span {
	__u64 sp, top; /* top is 0 if unknown. */
};

struct stack_copy {
	struct target *target;
	__u64 time, next, spent;
	__u64 hole; /* Where the run of missing pages that is being probed began; or 0. */
	struct stack_span span;
	struct stack_span interrupted; /* Follows an alternate signal stack; else zero. */
};

static __always_inline __u64 stack_span_start(const struct stack_span *span)
{
	return (span->sp - RED_ZONE_SIZE) & ~7ULL;
}

static __always_inline long stack_copy_next_span(struct stack_copy *copy)
{
	copy->span = copy->interrupted;
	copy->interrupted.sp = 0;
	copy->next = stack_span_start(&copy->span);
	return !copy->span.sp;
}

static __always_inline struct stack_hole *stack_hole_slot(const struct stack_copy *copy,
							  __u64 start)
{
	return &stack_holes[((start + copy->target->tid) * 0x9e3779b97f4a7c15ULL >> 32) %
			    STACK_HOLE_COUNT];
}

/*
 * Finding a page missing costs a fault, so a megabyte of them would add a fifth to the target's
 * time. A hole whose first page is still missing is taken to be as long as it lately was; if it no
 * longer is, the stack is marked as cut.
 */
static __always_inline void stack_copy_miss(struct stack_copy *copy, __u64 address)
{
	copy->spent += PAGE_SIZE / HOLE_SHARE;
	if (copy->hole)
		return;
	const struct stack_hole *known = stack_hole_slot(copy, address);
	if (known->start == address && known->tid == copy->target->tid && copy->time < known->until)
		copy->next = known->end;
	else
		copy->hole = address;
}

static __always_inline void stack_copy_end_hole(struct stack_copy *copy, __u64 end)
{
	__u64 start = copy->hole, until = copy->time + (end - start) / PAGE_SIZE * HOLE_TRUST_NS;
	if (start)
		*stack_hole_slot(copy, start) =
			(struct stack_hole){ start, end, until, copy->target->tid };
	copy->hole = 0;
}

static __always_inline long stack_copy_page(struct stack_copy *copy)
{
	__u64 end = copy->span.top ?: copy->span.sp + stack_copy_limit / BLIND_SHARE;
	__u64 address = copy->next, size = PAGE_SIZE - address % PAGE_SIZE;
	bool exhausted = copy->spent >= stack_copy_limit;
	if (exhausted || address >= end) {
		stack_copy_end_hole(copy, address);
		return exhausted || stack_copy_next_span(copy);
	}
	copy->next += size;
	if (size > end - address)
		size = (end - address + 7) & ~7ULL;
	barrier_var(size);
	__u8 probe;
	/* A page that was never touched is a hole in a large frame, not the stack's end. */
	if (size > PAGE_SIZE || bpf_probe_read_user(&probe, 1, (void *)address)) {
		stack_copy_miss(copy, address);
		return 0;
	}
	stack_copy_end_hole(copy, address);

	struct ticket ticket;
	struct raw_stack_memory *record = record_begin(&ticket, copy->target, RAW_STACK_MEMORY,
						       copy->time, sizeof(*record) + size);
	if (!record)
		return 1;
	record->address = address;
	if (bpf_probe_read_user(record->bytes, size, (void *)address))
		record->header.size = 0;
	record_commit(&ticket, record);
	copy->spent += size;
	return 0;
}

/*
 * Copies the numbers onto themselves, so that the verifier forgets what it knew of them. Linux
 * 6.12's goes round a bpf_loop() until its knowledge repeats, which would otherwise take minutes.
 */
static __always_inline void stack_copy_blur(struct stack_copy *copy)
{
	bpf_probe_read_kernel(&copy->time, sizeof(*copy) - sizeof(copy->target), &copy->time);
}

static long stack_copy_step(__u32 index, struct stack_copy *copy)
{
	long done = stack_copy_page(copy);
	stack_copy_blur(copy);
	return done;
}

/* Go keeps the running goroutine in %r14, and that starts with the bounds of its stack. */
static __always_inline __u64 goroutine_top(__u64 sp, __u64 r14)
{
	__u64 bounds[2];
	if (bpf_probe_read_user(bounds, sizeof(bounds), (void *)r14) || sp < bounds[0] ||
	    bounds[1] - sp > STACK_SPAN_LIMIT)
		return 0;
	return bounds[1];
}

/* The main thread's stack ends at start_stack; another's at its thread control block. */
static __always_inline __u64 stack_top(struct task_struct *task, __u64 sp, __u64 r14)
{
	__u64 top = task->mm->start_stack + sizeof(__u64), block = task->thread.fsbase;
	if (top - sp <= STACK_SPAN_LIMIT)
		return top;
	/* A fork leaves the stack of whichever thread called it. */
	bool on_threads_stack = task->pid != task->tgid || task->flags & PF_FORKNOEXEC;
	if (on_threads_stack && block - sp <= STACK_SPAN_LIMIT && sp >> 32 != GO_HEAP_HIGH_HALF)
		return block;
	return goroutine_top(sp, r14);
}

struct context_search {
	__u64 base, size; /* Of the alternate stack. */
	__u64 sp;	  /* Of the code that the signal interrupted, once found. */
};

/* The signal's context says which alternate stack it is on, and is known by that. */
static long context_try(__u32 index, struct context_search *search)
{
	__u64 top = (search->base + search->size) & ~(CONTEXT_ALIGNMENT - 1ULL);
	void *context = (void *)top - CONTEXT_SP_OFFSET - (index + 1) * CONTEXT_ALIGNMENT;
	__u64 stack[3];
	if (bpf_probe_read_user(stack, sizeof(stack), context + CONTEXT_STACK_OFFSET) ||
	    stack[0] != search->base || stack[2] != search->size)
		return 0;
	bpf_probe_read_user(&search->sp, sizeof(search->sp), context + CONTEXT_SP_OFFSET);
	return 1;
}

static __always_inline void stack_copy_plan(struct stack_copy *copy, struct task_struct *task,
					    __u64 sp, __u64 r14)
{
	struct task_struct___stack *signals = (void *)task;
	struct context_search search = { signals->sas_ss_sp, signals->sas_ss_size, 0 };
	bool on_alternate = sp - search.base < search.size;
	if (on_alternate)
		bpf_loop(CONTEXT_PLACES, context_try, &search, 0);
	struct stack_span usual = { on_alternate ? search.sp : sp, 0 };
	usual.top = stack_top(task, usual.sp, r14);
	if (on_alternate) {
		copy->span = (struct stack_span){ sp, search.base + search.size };
		copy->interrupted = usual;
	} else {
		copy->span = usual;
	}
	copy->next = stack_span_start(&copy->span);
}

/* False if the task has a user stack and the ring has no room for its registers. */
static __always_inline bool stack_capture_user(struct target *target, __u64 time)
{
	struct task_struct *task = bpf_get_current_task_btf();
	/* In the middle of an exec, the registers are of a program that is no longer mapped. */
	if (!task->mm || task->flags & PF_KTHREAD ||
	    !((struct mm_struct___stack *)task->mm)->end_code)
		return true;
	struct ticket ticket;
	struct raw_stack_regs *record =
		record_begin(&ticket, target, RAW_STACK_REGS, time, sizeof(*record));
	if (!record)
		return false;
	bpf_probe_read_kernel(&record->r15, 21 * sizeof(__u64), (void *)bpf_task_pt_regs(task));
	struct stack_copy copy = { .target = target, .time = time };
	stack_copy_plan(&copy, task, record->sp, record->r14);
	record->fs_base = task->thread.fsbase;
	record->top = copy.interrupted.sp ? copy.interrupted.top : copy.span.top;
	record_commit(&ticket, record);
	stack_copy_blur(&copy);
	bpf_loop(2 * STACK_SPAN_LIMIT / PAGE_SIZE, stack_copy_step, &copy, 0);
	return true;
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
	/* Kernel frames alone would pass for the whole stack of a kernel thread. */
	if (parts & STACK_USER && !stack_capture_user(target, time))
		return;
	if (parts & STACK_KERNEL)
		stack_capture_kernel(ctx, target, time);
}
