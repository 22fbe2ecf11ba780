/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* How much of a user stack is copied. */
#pragma once

#include <linux/types.h>

#define STACK_SPAN_LIMIT (8 << 20)     /* How far above the stack pointer its top may be. */
#define STACK_COPY_DEFAULT (512 << 10) /* Resident bytes; --stack-size. */
/* The kernel lowers the whole machine's sample rate if its NMIs take more than a few microseconds.
 */
#define STACK_COPY_IN_NMI (16 << 10)
#define STACK_COPY_MIN (4 << 10)

#define STACK_HOLE_COUNT 256

/* Pages of a thread's stack that were missing, and may be taken to be so until that time. */
struct stack_hole {
	__u64 start, end, until, tid;
};
