// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The probes of --call. The writer makes calls of their hits. */
#include "call_records.h"
#include "calls/cookie.h"
#include "stack.h"

#define TRAP_FLAG 0x100
#define SHADOW_STACK 1

const volatile bool call_stacks = false;
const volatile bool call_emulates_returns = false;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct thread_struct___shadow {
	unsigned long features;
};

struct list_head___consumers {
	struct list_head___consumers *next, *prev;
};

struct uprobe_consumer {
	struct list_head___consumers cons_node;
};

struct bpf_uprobe {
	struct uprobe_consumer consumer;
};

struct bpf_uprobe_multi_run_ctx {
	unsigned long entry_ip;
	struct bpf_uprobe *uprobe;
};

struct task_struct___running {
	struct bpf_run_ctx *bpf_ctx;
};

#pragma clang attribute pop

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

/* Other tracers of the instruction would not see a hit that has moved on. */
static __always_inline bool is_only_tracer(struct task_struct *task, __u64 ip)
{
	struct bpf_uprobe_multi_run_ctx *run =
		(void *)BPF_CORE_READ((struct task_struct___running *)task, bpf_ctx);
	if (!bpf_core_field_exists(((struct bpf_uprobe *)0)->consumer.cons_node) ||
	    BPF_CORE_READ(run, entry_ip) != ip)
		return false;
	struct bpf_uprobe *uprobe = BPF_CORE_READ(run, uprobe);
	return BPF_CORE_READ(uprobe, consumer.cons_node.next) ==
	       BPF_CORE_READ(uprobe, consumer.cons_node.prev);
}

/* Carries out a ret, which saves a single step; unless a debugger or a shadow stack would miss it.
 */
static __always_inline void return_emulate(struct pt_regs *regs, __u64 to)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread_struct___shadow *thread = (void *)&task->thread;
	if (!to || to == regs->ip || regs->flags & TRAP_FLAG || !is_only_tracer(task, regs->ip) ||
	    (bpf_core_field_exists(thread->features) && thread->features & SHADOW_STACK))
		return;
	regs->ip = to;
	regs->sp += sizeof(to);
}

SEC("uprobe")
int on_call_site(struct pt_regs *regs)
{
	struct target *target = target_current();
	if (!target)
		return 0;
	__u64 now = bpf_ktime_get_ns(), cookie = bpf_get_attach_cookie(regs);
	bool enters = cookie & SITE_ENTRY;
	__u64 return_address;
	bpf_probe_read_user(&return_address, sizeof(return_address), (void *)regs->sp);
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
	record->return_address = return_address;
	if (cookie & SITE_GO)
		locate_in_goroutine(record, regs);
	if (enters)
		copy_arguments(record->args, regs, cookie & SITE_GO);
	record_commit(&ticket, record);
	if (call_emulates_returns && cookie & SITE_PLAIN)
		return_emulate(regs, return_address);
	return 0;
}
