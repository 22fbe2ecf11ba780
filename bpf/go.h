/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Finds a thread's goroutine. `outside` is for a task other than the current one, and may sleep. */
#pragma once

#include "runtime.h"
#include "wire/go_records.h"

static __always_inline __u64 go_word(struct task_struct *task, __u64 address, bool outside)
{
	__u64 word;
	if (outside)
		bpf_copy_from_user_task(&word, sizeof(word), (void *)address, task, 0);
	else
		bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

/* The register has it only in Go's own code. plan may be NULL. */
static __always_inline __u64 go_running_g(const struct go_plan *plan, struct task_struct *task,
					  bool outside)
{
	return plan && plan->tls_offset && task_tls_base(task)
		       ? go_word(task, task_tls_base(task) + plan->tls_offset, outside)
		       : regs_goroutine(task_regs(task));
}

/* 0 if it runs none. A thread that is on its own stack still works for its goroutine. */
static __always_inline __u64 goroutine_id_of(struct target *target, struct task_struct *task,
					     bool outside)
{
	const struct runtime_plan *whole = go_plans_exist ? runtime_plan_of(target) : NULL;
	if (!whole || whole->runtime != RUNTIME_GO)
		return 0;
	const struct go_plan *plan = (const void *)whole->data;
	__u64 g = go_running_g(plan, task, outside);
	__u64 id = g ? go_word(task, g + plan->g_id, outside) : 0;
	if (id || !g)
		return id;
	__u64 m = go_word(task, g + __builtin_offsetof(struct go_g, m), outside);
	g = go_word(task, m + plan->m_current, outside);
	return g ? go_word(task, g + plan->g_id, outside) : 0;
}
