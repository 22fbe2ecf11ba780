/* What the hooks in a program and BPF both send the writer about the heap, and how both sample it.
 */
#pragma once

#include "wire/records.h"

#define HEAP_DEFAULT_INTERVAL (512ULL << 10)
#define HEAP_BUSY_INTERVAL (64ULL << 10) /* Below this, a ring is large and read often. */
#define HEAP_INTERVAL_LIMIT (1ULL << 40)
#define HEAP_DEPTH_LIMIT 2048
/* A hook uses a stack's key for no longer than this, so that the writer can forget it. */
#define HEAP_KEY_LIFE_NS (1ULL << 34)

#define HEAP_PATIENCE_NS 5000000000ULL /* Of a command whose ring is full. */

/* "INODE PATH" of the user ring, and the mean number of bytes between samples. */
#define HEAP_RING_VARIABLE "TRACER_HEAP_RING"
#define HEAP_INTERVAL_VARIABLE "TRACER_HEAP_INTERVAL"

enum {
	RAW_HEAP_ALLOC = RAW_HEAP_FIRST, /* Stamped after the allocator has returned. */
	RAW_HEAP_FREE,			 /* Stamped before the allocator can reuse the block. */
	RAW_HEAP_RESIZE, /* The free in a realloc, stamped once that has succeeded. */
	RAW_HEAP_START,	 /* value is how much memory the process had. */
	RAW_CONTROL,
	RAW_MEMORY_SAMPLE,
	RAW_HEAP_TRAP,
};

/*
 * RAW_HEAP_FREE, whose value is the block's address, and others. In the user ring, the tid of every
 * record is the token that its thread gave to TRAP_HELLO.
 */
struct heap_record {
	struct record header;
	__u64 value;
};

/* In the value of RAW_HEAP_START. */
#define HEAP_START_BY_AGENT 1ULL
/* The whole value, in a record of no process: one of those with the agent has lost its hooks. */
#define HEAP_START_WITHDRAWN 2ULL

/* Another thread may have the address by now: only a block from before `began` is meant. */
struct heap_resize_record {
	struct record header;
	__u64 value, began;
};

/* In the value of a free: no other block was allocated by the thread since this one. */
#define HEAP_TEMPORARY (1ULL << 63)

struct heap_alloc_record {
	struct record header;
	__u64 addr, size;
	/*
	 * A hook sends a hash, and the frames, innermost first, only when the process has not
	 * sent them before. BPF captures the stack, and says here where.
	 */
	__u64 stack_key;
	__u64 frames[];
};

enum {
	HEAP_TAKEN_IN_CALLER,
	HEAP_TAKEN_AT_RET,
};

/* A key with this bit is used for one allocation only. */
#define HEAP_KEY_ONCE 2

/* The arguments of a call of the trap. With TRAP_STACK, a stack was captured for it. */
struct heap_trap_record {
	struct record header;
	__u64 op, argument, frame;
};

/* A frame is a return address, unless it has this and an enum cut_reason. */
#define HEAP_FRAME_CUT (1ULL << 63)

/* What BPF saw of a control call (wire/control_call.h). */
struct control_record {
	struct record header;
	__u64 op, argument;
};

/*
 * Bytes until the next sample: exponentially distributed with the given mean, and at least 1. It is
 * -ln(uniform) in fixed point, since BPF has no floats and the hooks link no libm.
 */
static inline __u64 heap_sample_distance(__u64 interval, __u32 random)
{
	const __u64 ln2 = 45426; /* Times 2^16, as is bits. */
	__u64 x = (__u64)random | 1, bits = 1 << 16;
	for (unsigned shift = 16; shift; shift /= 2) {
		__u64 step = (((x >> (32 - shift)) - 1) >> 63) * shift;
		x <<= step;
		bits += step << 16;
	}
	/* x / 2^31 is now in [1, 2), and each squaring gives one more bit of its logarithm. */
	__u64 fraction = 0;
	for (int bit = 15; bit >= 0; bit--) {
		x = x * x >> 31;
		__u64 carry = x >> 32;
		x >>= carry;
		/* Subtracted here, each would be a mask, at which Linux 6.12's verifier forks. */
		fraction |= carry << bit;
	}
	bits -= fraction;
	return (interval * (bits * ln2 >> 16) >> 16) + 1;
}
