/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What a capture copies besides the stack, for a process with a language runtime. */
#pragma once

#include "stack.h"
#include "wire/runtime_records.h"

struct runtime_plan_map {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, RUNTIME_PLAN_LIMIT);
	__type(key, __u32);
	__type(value, struct runtime_plan);
};

/* By pid. The collector adds what the writer asks for, and removes it at an exec or the exit. */
extern struct runtime_plan_map runtime_plans SEC(".maps");
/* Until then, nothing is looked up. */
extern __u32 runtime_plans_exist, go_plans_exist;

/* NULL without one. The process's threads share it. */
static __always_inline struct runtime_plan *runtime_plan_of(struct target *target)
{
	__u32 pid = target->pid;
	return runtime_plans_exist ? bpf_map_lookup_elem(&runtime_plans, &pid) : NULL;
}

/* record_begin() for a RAW_STACK_RUNTIME or a RAW_RUNTIME_NOTE. */
static __always_inline struct raw_runtime *runtime_record_begin(struct ticket *ticket,
								struct target *target, __u32 kind,
								__u64 time, __u64 runtime,
								__u64 payload_size)
{
	struct raw_runtime *record =
		record_begin(ticket, target, kind, time, sizeof(*record) + payload_size);
	if (record)
		record->runtime = runtime;
	return record;
}

/*
 * Follows the current task's plan, as part of the capture of that time. True if another stack is to
 * be copied too, which is then in *more.
 */
int runtime_capture(struct target *target, __u64 time, struct stack_span *more);
int chain_capture(struct target *target, struct runtime_plan *plan, __u64 time);
int go_capture(struct target *target, struct runtime_plan *plan, __u64 time,
	       struct stack_span *more);

/* Of the current task; 0 if it runs none. */
__u64 goroutine_id(struct target *target);
