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
};

#define KERNEL_STACK_DEPTH 127

/* As many addresses as the record's size leaves room for, innermost first. */
struct raw_stack_kernel {
	struct record header;
	__u64 addresses[KERNEL_STACK_DEPTH];
};

/* The registers are in the order of the kernel's struct pt_regs. */
struct raw_stack_regs {
	struct record header;
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
	__u64 fs_base;
	__u64 top; /* Where the stack ends, or 0 if that is unknown. */
};

/* At most a page, as long as the record's size says. */
struct raw_stack_memory {
	struct record header;
	__u64 address;
	__u8 bytes[];
};
