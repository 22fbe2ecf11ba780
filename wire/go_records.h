/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What BPF reads of Go's scheduler. A g is a goroutine, an m a thread, and g0 the m's own stack. */
#pragma once

#include <linux/types.h>

/* How a g begins, in every version. */
struct go_g {
	__u64 stack_low, stack_high, guards[2], panic, defer, m;
	__u64 sp, pc, self; /* Where it last left its stack, and its own address. */
};

/* Where an m has the goroutine that it runs. It begins with its g0. */
#define GO_M_CURRENT 184
#define GO_M_CURRENT_BEFORE_1_25 192

struct go_plan {
	__s64 tls_offset; /* Of the running g from the thread pointer; 0 if a register has it. */
	__u32 g_id, m_current;
	__u32 g_link;	     /* Where a g has its link register; 0 if the processor has none. */
	__u32 has_callbacks; /* C can call Go. */
};

/* The one part of a capture. Zeros where the thread has no goroutine. */
struct go_part {
	__u64 stack_low, stack_high, sp, pc; /* The goroutine's. */
	__u64 system_sp;		     /* Where the thread last left g0. */
	__u64 link;			     /* The goroutine's link register. */
};

#define GO_DEFAULT_HEAP_INTERVAL (512 << 10) /* Of runtime.MemProfileRate. */
