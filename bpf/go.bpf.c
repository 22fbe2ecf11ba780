// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* A Go thread has two stacks, its goroutine's and its own. A capture needs both. */
#include "go.h"

/* A goroutine that calls the vDSO does not say where it left its stack. */
#define UNMARKED_STACK_REACH (64 << 10)

#define word_at(address) go_word(NULL, address, false)
#define G_FIELD(g, field) word_at((g) + __builtin_offsetof(struct go_g, field))

/* Without a plan, the thread's goroutine is known by pointing back at the thread. */
static __always_inline __u64 current_guess(__u64 m)
{
	__u64 current = word_at(m + GO_M_CURRENT);
	if (current && G_FIELD(current, m) == m)
		return current;
	current = word_at(m + GO_M_CURRENT_BEFORE_1_25);
	return current && G_FIELD(current, m) == m ? current : 0;
}

__noinline __u64 goroutine_id(struct target *target)
{
	return target ? goroutine_id_of(target, bpf_get_current_task_btf(), false) : 0;
}

__noinline int go_capture(struct target *target, struct runtime_plan *whole, __u64 time,
			  struct stack_span *more)
{
	if (!target || !more)
		return false;
	struct task_struct *task = bpf_get_current_task_btf();
	const struct go_plan *plan = whole ? (const void *)whole->data : NULL;
	__u64 g = go_running_g(plan, task, false), m = g ? G_FIELD(g, m) : 0;
	if (!plan && (!m || G_FIELD(word_at(m), m) != m))
		return false;
	__u64 current = !plan ? current_guess(m) : m ? word_at(m + plan->m_current) : 0;
	struct ticket ticket;
	struct raw_runtime *record = runtime_record_begin(&ticket, target, RAW_STACK_RUNTIME, time,
							  RUNTIME_GO, sizeof(struct go_part));
	if (!record)
		return false;
	struct go_part *part = (void *)record->payload;
	*part = (struct go_part){ 0 };
	*more = (struct stack_span){ 0 };
	if (current) {
		bpf_probe_read_user(&part->stack_low, 2 * sizeof(__u64), (void *)current);
		bpf_probe_read_user(&part->sp, 2 * sizeof(__u64),
				    (void *)current + __builtin_offsetof(struct go_g, sp));
		if (!CALL_PUSH_SIZE && plan)
			part->link = word_at(current + plan->g_link);
		__u64 sp = regs_sp(task_regs(task));
		__u64 size = part->stack_high - part->stack_low;
		__u64 system = plan && plan->has_callbacks ? word_at(m) : 0;
		part->system_sp = system ? G_FIELD(system, sp) : 0;
		if (sp - part->stack_low >= size) {
			more->top = part->stack_high;
			more->sp = g != current && part->sp	 ? part->sp
				   : size < UNMARKED_STACK_REACH ? part->stack_low
								 : more->top - UNMARKED_STACK_REACH;
		} else if (system) {
			more->sp = part->system_sp;
			/* Of a thread that C started, Go knows only the part of the stack that it
			 * uses. */
			more->top = stack_top(task, more->sp, 0) ?: G_FIELD(system, stack_high);
		}
	}
	record_commit(&ticket, record);
	return more->sp && more->top - more->sp <= STACK_SPAN_LIMIT;
}
