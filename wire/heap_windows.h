/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * When traps on the allocator would cost more than --heap-overhead allows, they are in place only
 * during windows. From these records the writer estimates what happened in the gaps.
 */
#pragma once

#include "wire/records.h"

#define HEAP_DEFAULT_OVERHEAD 5 /* Percent. */
#define HEAP_UNBOUNDED 100
/* Besides the blocks that are sampled by their size, one in so many gets a stack. */
#define HEAP_CALLS_PER_STACK 16

enum {
	RAW_HEAP_CALL = RAW_WINDOW_FIRST,
	RAW_HEAP_EDGE,
};

enum heap_call_flag {
	HEAP_CALL_ALLOCATES = 1,
	HEAP_CALL_HAS_STACK = 2,
	HEAP_CALL_AT_RET = 4,	  /* The stack was taken at a `ret`, not in the caller. */
	HEAP_CALL_AFTER_LOSS = 8, /* The thread's previous record found no room. */
	HEAP_CALL_FIRST = 16,	  /* Of the thread in this window: before_ns means nothing. */
	HEAP_CALL_STEPPED = 32,	  /* A free whose trap is of the dearer kind. */
};

/* Each call of the allocator in a window. An address is 0 if there is no such block. */
struct heap_call_record {
	struct record header;
	__u64 freed, addr, size;
	/* The thread's CPU time: since its last call, between the call's two traps, and in BPF. */
	__u32 before_ns, inside_ns, handler_ns;
	__u32 flags;
};

/* For each process, when a window opens or closes. */
struct heap_edge_record {
	struct record header;
	__u64 opens;
	__u64 cpu_ns; /* The process's CPU time, or 0 if it has gone. */
};
