// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Copies the current task's user stack, a page at a time and around holes. */
#include "runtime.h"

#define HOLE_TRUST_NS 32768 /* For each page: about forty times what probing it costs. */
/* In a ucontext_t, which the kernel aligns to 16 under at most 16 KiB of vector registers. */
#define CONTEXT_STACK_OFFSET 16
#define COPIED_INSTRUCTION_LIMIT 16
#define SIGNAL_RETURN_CODE_LIMIT 32
#define CONTEXT_ALIGNMENT 16
#define CONTEXT_PLACES 1024
#define CONTEXT_PLACES_IN_NMI 288 /* Enough for AVX-512, and for arm64 without SVE. */

struct stack_hole stack_holes[STACK_HOLE_COUNT] = { 0 };

struct stack_copy {
	__u64 tid, time, next, spent;
	__u64 hole; /* Where the run of missing pages that is being probed began; or 0. */
	struct stack_span span;
	struct stack_span interrupted; /* Follows an alternate signal stack; else zero. */
};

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
	return &stack_holes[((start + copy->tid) * 0x9e3779b97f4a7c15ULL >> 32) % STACK_HOLE_COUNT];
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
	if (known->start == address && known->tid == copy->tid && copy->time < known->until)
		copy->next = known->end;
	else
		copy->hole = address;
}

static __always_inline void stack_copy_end_hole(struct stack_copy *copy, __u64 end)
{
	__u64 start = copy->hole, until = copy->time + (end - start) / PAGE_SIZE * HOLE_TRUST_NS;
	if (start)
		*stack_hole_slot(copy, start) = (struct stack_hole){ start, end, until, copy->tid };
	copy->hole = 0;
}

__noinline int stack_copy_page(struct stack_copy *copy, struct target *target)
{
	if (!copy || !target)
		return 1;
	__u64 end = copy->span.top ?: copy->span.sp + stack_copy_limit / BLIND_SHARE;
	__u64 address = copy->next, size = PAGE_SIZE - address % PAGE_SIZE;
	bool exhausted = copy->spent >= stack_copy_limit ||
			 (target->in_nmi && copy->spent >= STACK_COPY_IN_NMI);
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
	struct raw_stack_memory *record =
		record_begin(&ticket, target, RAW_STACK_MEMORY, copy->time, sizeof(*record) + size);
	if (!record)
		return 1;
	record->address = address;
	if (bpf_probe_read_user(record->bytes, size, (void *)address))
		record->header.size = 0;
	record_commit(&ticket, record);
	copy->spent += size;
	return 0;
}

struct stack_loop {
	struct stack_copy copy;
	struct target *target;
};

static long stack_copy_step(__u32 index, struct stack_loop *loop)
{
	return stack_copy_page(&loop->copy, loop->target) ? 1 : 0;
}

struct context_search {
	__u64 base, size; /* Of the alternate stack. */
	__u64 sp;	  /* Of the code that the signal interrupted, once found. */
};

/* The signal's context says which alternate stack it is on, and is known by that. */
static long context_try(__u32 index, struct context_search *search)
{
	__u64 top = (search->base + search->size) & ~(CONTEXT_ALIGNMENT - 1ULL);
	void *context = (void *)top - SIGNAL_CONTEXT_SP_OFFSET - (index + 1) * CONTEXT_ALIGNMENT;
	__u64 stack[3];
	if (bpf_probe_read_user(stack, sizeof(stack), context + CONTEXT_STACK_OFFSET) ||
	    stack[0] != search->base || stack[2] != search->size)
		return 0;
	bpf_probe_read_user(&search->sp, sizeof(search->sp), context + SIGNAL_CONTEXT_SP_OFFSET);
	return 1;
}

__noinline int stack_copy_plan(struct stack_copy *copy, __u64 sp, __u64 goroutine, __u32 places)
{
	if (!copy)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_struct___stack *signals = (void *)task;
	struct context_search search = { signals->sas_ss_sp, signals->sas_ss_size, 0 };
	bool on_alternate = sp - search.base < search.size;
	if (on_alternate)
		bpf_loop(places, context_try, &search, 0);
	struct stack_span usual = { on_alternate ? search.sp : sp, 0 };
	usual.top = stack_top(task, usual.sp, goroutine);
	if (on_alternate) {
		copy->span = (struct stack_span){ sp, search.base + search.size };
		copy->interrupted = usual;
	} else {
		copy->span = usual;
	}
	copy->next = stack_span_start(&copy->span);
	return 0;
}

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct uprobe_task {
	unsigned long vaddr, xol_vaddr;
	struct uprobe *active_uprobe;
};

struct task_struct___probed {
	struct uprobe_task *utask;
};

#pragma clang attribute pop

static __always_inline bool is_breakpoint(__u64 address)
{
	__u8 byte;
	bpf_probe_read_user(&byte, 1, (void *)address);
	return byte == BREAKPOINT_BEFORE_IP;
}

/*
 * While the kernel handles a uprobe, ip is past the breakpoint, or in a copy of the instruction. A
 * thread has no state for uprobes until the kernel is well into its first one.
 */
static __always_inline void see_through_uprobe(struct raw_stack_regs *record,
					       struct task_struct *task)
{
	struct task_struct___probed *probed = (void *)task;
	struct uprobe_task *state = bpf_core_field_exists(probed->utask) ? probed->utask : NULL;
	__u64 ip = regs_ip(task_regs(task));
	if (state && state->xol_vaddr && ip - state->xol_vaddr < COPIED_INSTRUCTION_LIMIT)
		record->saved[SAVED_IP_INDEX] = state->vaddr + (ip - state->xol_vaddr);
	else if (BREAKPOINT_BEFORE_IP && !(state && state->active_uprobe))
		record->flags = (is_breakpoint(ip - 1) ? STACK_FOLLOWS_BREAKPOINT : 0) |
				(is_breakpoint(ip) ? STACK_AT_BREAKPOINT : 0);
}

/*
 * sigreturn puts sp back before ip. In between, ip is still in the few instructions that the
 * handler returned to, and the signal's frame is no longer where sp says.
 */
static __always_inline bool registers_are_half_restored(struct pt_regs *regs)
{
	if (regs_syscall_id(regs) != __NR_rt_sigreturn)
		return false;
	__u64 code;
	bpf_probe_read_user(&code, sizeof(code), (void *)regs_ip(regs) - sizeof(code));
	return code_calls_sigreturn(code) &&
	       regs_ip(regs) - regs_returned_to(regs) > SIGNAL_RETURN_CODE_LIMIT;
}

/* The registers, and the stack that they point into. Returns the bytes spent, or -1. */
__noinline int stack_copy_current(struct target *target, __u64 time)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (!target)
		return -1;
	struct ticket ticket;
	struct raw_stack_regs *record =
		record_begin(&ticket, target, RAW_STACK_REGS, time, REGS_RECORD_SIZE);
	if (!record)
		return -1;
	stack_save_registers(record, task);
	if (target->sampled_in_kernel)
		see_through_uprobe(record, task);
	struct stack_loop loop = { { .tid = target->tid, .time = time }, target };
	stack_copy_plan(&loop.copy, regs_sp(task_regs(task)), regs_goroutine(task_regs(task)),
			target->in_nmi ? CONTEXT_PLACES_IN_NMI : CONTEXT_PLACES);
	record->top = loop.copy.interrupted.sp ? loop.copy.interrupted.top : loop.copy.span.top;
	record_commit(&ticket, record);
	/* With no memory, the walk is marked as cut after its first frame. */
	if (!registers_are_half_restored(task_regs(task)))
		bpf_loop(2 * STACK_SPAN_LIMIT / PAGE_SIZE, stack_copy_step, &loop, 0);
	return loop.copy.spent;
}

__noinline int stack_copy_span(struct target *target, __u64 time, const struct stack_span *span,
			       __u64 spent)
{
	if (!target || !span)
		return 0;
	struct stack_loop loop = {
		{ .tid = target->tid,
		  .time = time,
		  .next = span->sp,
		  .spent = spent,
		  .span = *span },
		target,
	};
	bpf_loop(STACK_SPAN_LIMIT / PAGE_SIZE, stack_copy_step, &loop, 0);
	return 0;
}

/* Its parts are called in turn, since their frames together would not fit the BPF stack. */
__noinline int stack_capture_user(struct target *target, __u64 time)
{
	struct task_struct *task = bpf_get_current_task_btf();
	/* In the middle of an exec, the registers are of a program that is no longer mapped. */
	if (!target || !task->mm || task->flags & PF_KTHREAD ||
	    !((struct mm_struct___stack *)task->mm)->end_code)
		return true;
	int spent = stack_copy_current(target, time);
	if (spent < 0)
		return false;
	struct stack_span more = { 0 };
	/* A second stack has a limit of its own, except in an NMI. */
	if (runtime_capture(target, time, &more))
		stack_copy_span(target, time, &more, target->in_nmi ? spent : 0);
	return true;
}
