/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the scheduler's programs keep for each CPU. */
#pragma once

#include "kernel.h"

#define PAST_TURN_COUNT 8

struct past_turn {
	__u64 start, end;
	__u32 party, pid; /* The first is an enum party_type. */
	char comm[KERNEL_COMM_SIZE];
};

struct cpu_state {
	/* The last long turns. Only the hook at a switch writes them, which nothing interrupts. */
	struct past_turn turns[PAST_TURN_COUNT];
	__u32 last_turn;
	__u64 busy_until; /* Each stack is charged wait_budget_ns, which real time pays off. */
	const char *device;
	__u8 hard, soft; /* 1 + the enum interrupt_type that is being served, or 0. */
};

struct cpu_state_map {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
};

extern struct cpu_state_map cpu_states SEC(".maps");

static __always_inline struct cpu_state *cpu_state(void)
{
	__u32 key = 0;
	return bpf_map_lookup_elem(&cpu_states, &key);
}
