// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The probes of --call. The writer makes calls of their hits. */
#include "stack.h"
#include "uprobe.h"
#include "wire/call_cookie.h"
#include "wire/call_records.h"

const volatile bool call_stacks = false;

/* The start of the runtime's g. */
struct go_stack {
	__u64 low, high;
};

/* A goroutine changes threads, and its stack moves as it grows: only its depth in it stays. */
static __always_inline void locate_in_goroutine(struct raw_call *record, struct pt_regs *regs)
{
	struct go_stack stack;
	bpf_probe_read_user(&stack, sizeof(stack), (void *)regs_goroutine(regs));
	if (record->sp < stack.low || record->sp >= stack.high)
		return;
	record->goroutine = regs_goroutine(regs);
	record->sp -= stack.high;
}

static __always_inline void hit_send(struct pt_regs *regs, const struct target *target, __u64 now,
				     __u64 cookie)
{
	bool enters = cookie & SITE_ENTRY;
	struct ticket ticket;
	struct raw_call *record =
		record_begin(&ticket, target, RAW_CALL, now,
			     enters ? sizeof(*record) : __builtin_offsetof(struct raw_call, args));
	if (!record)
		return;
	record->cookie = cookie;
	record->goroutine = 0;
	record->sp = regs_sp(regs);
	record->result = regs_result(regs);
	record->flags = regs_flags(regs);
	record->return_address = regs_return_address(regs);
	if (cookie & SITE_GO)
		locate_in_goroutine(record, regs);
	if (enters)
		regs_call_arguments(regs, cookie & SITE_GO, record->args);
	record_commit(&ticket, record);
}

UPROBE(on_call_site)
{
	struct target *target = target_current();
	if (!target)
		return 0;
	__u64 cookie = site_cookie(ctx), now;
	struct stack_hold hold = { 0 };
	if (cookie & SITE_ENTRY && call_stacks) {
		now = stack_hold_begin(&hold, target);
		stack_capture_user(target, now);
	} else {
		now = bpf_ktime_get_ns();
	}
	hit_send(ctx, target, now, cookie);
	stack_hold_end(&hold);
	return 0;
}

/* The trap of the patches' hook, by which a thread says what it calls itself. */
UPROBE(on_call_hello)
{
	struct task_struct *task = bpf_get_current_task_btf();
	/* Until its exec, the child of a vfork passes for the thread whose memory it uses. */
	if (task->vfork_done)
		task = task->real_parent;
	struct target *target = target_even_if_paused(task);
	if (!target)
		return 0;
	__u64 args[6];
	regs_call_arguments(ctx, false, args);
	struct ticket ticket;
	struct raw_call_hello *record = process_record_begin(&ticket, target, RAW_CALL_HELLO,
							     bpf_ktime_get_ns(), sizeof(*record));
	if (!record)
		return 0;
	record->thread = args[0];
	record_commit(&ticket, record);
	return 0;
}
