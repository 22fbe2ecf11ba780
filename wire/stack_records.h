/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * stack_capture() writes these, with the time and tid of the record that they belong to and before
 * it: the user registers, then the user stack from the bottom up; and the kernel's frames.
 */
#pragma once

#include "wire/records.h"

enum {
	RAW_STACK_KERNEL = RAW_STACK_FIRST,
	RAW_STACK_REGS,
	RAW_STACK_MEMORY,
	RAW_STACK_RUNTIME, /* A struct raw_runtime. */
	RAW_STACK_HOLD,
};

/*
 * Goes in front of a stack whose program can be preempted, and is discarded once the record that
 * the stack belongs to is written. Only the collector reads it.
 */
struct raw_stack_hold {
	struct record header;
	__u64 end; /* A position in the ring that is past that record. */
};

#define KERNEL_STACK_DEPTH 127

/* As many addresses as the record's size leaves room for, innermost first. */
struct raw_stack_kernel {
	struct record header;
	__u64 addresses[KERNEL_STACK_DEPTH];
};

enum stack_flag {
	STACK_FOLLOWS_BREAKPOINT = 1,
	STACK_AT_BREAKPOINT = 2,
};

struct raw_stack_regs {
	struct record header;
	__u64 thread_pointer, tls_base;
	__u64 top; /* Where the stack ends, or 0 if that is unknown. */
	__u64 flags;
	__u64 saved[]; /* The kernel's struct pt_regs. */
};

/* At most a page, as long as the record's size says. */
struct raw_stack_memory {
	struct record header;
	__u64 address;
	__u8 bytes[];
};
