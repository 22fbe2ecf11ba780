// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The probes of --call. The writer makes calls of their hits. */
#include "stack.h"
#include "wire/call_cookie.h"
#include "wire/call_records.h"

const volatile bool call_stacks = false;

/* The start of the runtime's g, which Go keeps in r14. */
struct go_stack {
	__u64 low, high;
};

/* A goroutine changes threads, and its stack moves as it grows: only its depth in it stays. */
static __always_inline void locate_in_goroutine(struct raw_call *record, struct pt_regs *regs)
{
	struct go_stack stack;
	bpf_probe_read_user(&stack, sizeof(stack), (void *)regs->r14);
	if (record->sp < stack.low || record->sp >= stack.high)
		return;
	record->goroutine = regs->r14;
	record->sp -= stack.high;
}

static __always_inline void copy_arguments(__u64 *args, struct pt_regs *regs, bool go)
{
	__u64 ax = regs->ax, bx = regs->bx, cx = regs->cx, dx = regs->dx;
	__u64 si = regs->si, di = regs->di, r8 = regs->r8, r9 = regs->r9;
	barrier();
	args[0] = go ? ax : di;
	args[1] = go ? bx : si;
	args[2] = go ? cx : dx;
	args[3] = go ? di : cx;
	args[4] = go ? si : r8;
	args[5] = go ? r8 : r9;
}

SEC("uprobe")
int on_call_site(struct pt_regs *regs)
{
	struct target *target = target_current();
	if (!target)
		return 0;
	__u64 now = bpf_ktime_get_ns(), cookie = bpf_get_attach_cookie(regs);
	bool enters = cookie & SITE_ENTRY;
	if (enters && call_stacks)
		stack_capture_user(target, now);
	struct ticket ticket;
	struct raw_call *record =
		record_begin(&ticket, target, RAW_CALL, now,
			     enters ? sizeof(*record) : __builtin_offsetof(struct raw_call, args));
	if (!record)
		return 0;
	record->cookie = cookie;
	record->goroutine = 0;
	record->sp = regs->sp;
	record->ax = regs->ax;
	record->flags = regs->flags;
	bpf_probe_read_user(&record->return_address, sizeof(__u64), (void *)regs->sp);
	if (cookie & SITE_GO)
		locate_in_goroutine(record, regs);
	if (enters)
		copy_arguments(record->args, regs, cookie & SITE_GO);
	record_commit(&ticket, record);
	return 0;
}
