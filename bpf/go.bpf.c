// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* A Go thread has two stacks, its goroutine's and its own. A capture needs both. */
#include "runtime.h"
#include "wire/go_records.h"

/* A goroutine that calls the vDSO does not say where it left its stack. */
#define UNMARKED_STACK_REACH (64 << 10)

static __always_inline __u64 word_at(__u64 address)
{
	__u64 word;
	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

#define G_FIELD(g, field) word_at((g) + __builtin_offsetof(struct go_g, field))

static __always_inline __u64 running_g(const struct go_plan *plan)
{
	struct task_struct *task = bpf_get_current_task_btf();
	return plan->tls_offset ? word_at(task_thread_pointer(task) + plan->tls_offset)
				: regs_goroutine(task_regs(task));
}

__noinline __u64 goroutine_id(struct target *target)
{
	const struct runtime_plan *whole =
		target && go_plans_exist ? runtime_plan_of(target) : NULL;
	if (!whole || whole->runtime != RUNTIME_GO)
		return 0;
	const struct go_plan *plan = (const void *)whole->data;
	__u64 g = running_g(plan), id = g ? word_at(g + plan->g_id) : 0;
	if (id || !g)
		return id;
	g = word_at(G_FIELD(g, m) + plan->m_current);
	return g ? word_at(g + plan->g_id) : 0;
}

__noinline int go_capture(struct target *target, struct runtime_plan *whole, __u64 time,
			  struct stack_span *more)
{
	if (!target || !whole || !more)
		return false;
	const struct go_plan *plan = (const void *)whole->data;
	__u64 g = running_g(plan), m = g ? G_FIELD(g, m) : 0;
	__u64 current = m ? word_at(m + plan->m_current) : 0;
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
		__u64 sp = regs_sp(task_regs(bpf_get_current_task_btf()));
		__u64 size = part->stack_high - part->stack_low;
		if (sp - part->stack_low >= size) {
			more->top = part->stack_high;
			more->sp = g != current && part->sp	 ? part->sp
				   : size < UNMARKED_STACK_REACH ? part->stack_low
								 : more->top - UNMARKED_STACK_REACH;
		} else if (plan->has_callbacks) {
			__u64 system = word_at(m);
			more->sp = part->system_sp = G_FIELD(system, sp);
			more->top = G_FIELD(system, stack_high);
		}
	}
	record_commit(&ticket, record);
	return more->sp && more->top - more->sp <= STACK_SPAN_LIMIT;
}
