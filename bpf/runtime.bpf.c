// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Finds a process's plan, and hands the capture to that runtime's part. */
#include "runtime.h"

/* How long a new target may have to wait for its plan. */
#define PLAN_DELAY_NS 1000000000

/* A fork has its parent's addresses, so it need not wait for the writer to hear of it. */
static __always_inline struct runtime_plan *runtime_plan_inherit(struct target *target)
{
	struct task_struct *leader = bpf_get_current_task_btf()->group_leader;
	if (!runtime_plans_exist || !(leader->flags & PF_FORKNOEXEC))
		return NULL;
	__u32 pid = task_pid(leader->real_parent);
	const struct runtime_plan *parents = bpf_map_lookup_elem(&runtime_plans, &pid);
	if (!parents)
		return NULL;
	pid = target->pid;
	bpf_map_update_elem(&runtime_plans, &pid, parents, BPF_NOEXIST);
	return bpf_map_lookup_elem(&runtime_plans, &pid);
}

__noinline int runtime_capture(struct target *target, __u64 time, struct stack_span *more)
{
	if (!target || !stack_copy_limit)
		return 0;
	struct runtime_plan *plan = runtime_plan_of(target) ?: runtime_plan_inherit(target);
	/* A Go program may be over before its plan has come, as the compiler's often are. */
	if (plan ? plan->runtime == RUNTIME_GO
		 : go_plans_exist || time - target->since < PLAN_DELAY_NS)
		return go_capture(target, plan, time, more);
	return plan ? chain_capture(target, plan, time) : 0;
}
