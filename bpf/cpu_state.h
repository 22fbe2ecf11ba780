/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the scheduler's programs keep for each CPU. */
#pragma once

#include "kernel.h"

struct cpu_state {
	__u64 busy_until; /* Each stack is charged one threshold, which real time pays off. */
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
