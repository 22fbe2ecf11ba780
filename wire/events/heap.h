/* Kinds 36-47, 100-107 and 112: the heap and memory accesses. */
#pragma once

/* clang-format off */
#define HEAP_EVENTS(X) \
	/* \
	 * The stack starts at the allocator's caller. The block was chosen with a probability of \
	 * 1 - exp(-size / interval); with an interval of 1 every block is. \
	 */ \
	X(36, alloc, F(STACK, stack) F(ADDR, addr) F(UINT, size) F(UINT, interval)) \
	/* \
	 * temporary: it was the last block that this thread allocated. The fields after that are 0 \
	 * unless the block's alloc is in an earlier segment. \
	 */ \
	X(37, free, F(ADDR, addr) F(UINT, temporary) F(STACK, stack) F(UINT, size) \
		    F(UINT, interval) F(UINT, lifetime_ns) F(UINT, alloc_cpu)) \
	/* In a checkpoint: a stack's estimated live blocks, or with addr and size, a large one. */ \
	X(38, heap_live, F(STACK, stack) F(UINT, allocs) F(UINT, bytes) F(ADDR, addr) F(UINT, size)) \
	/* A process's heap is followed from here; it had prior_bytes of private memory already. */ \
	X(39, heap_start, F(UINT, method) F(UINT, interval) F(UINT, prior_bytes) \
			  F(UINT, flags)) \
	/* \
	 * A sampled memory access. data names a global with one FRAME_DATA frame. Any field but \
	 * flags is 0 where unknown; latency is in cycles. \
	 */ \
	X(40, access, F(UINT, flags) F(ADDR, addr) F(UINT, size) F(STACK, stack) F(STACK, data) \
		      F(ADDR, phys) F(UINT, page_size) F(UINT, level) F(UINT, latency) \
		      F(UINT, period)) \
	/* A write to a watched variable, and the value that it left. */ \
	X(41, watch, F(STRING, name) F(ADDR, addr) F(UINT, size) F(ADDR, value) F(STACK, stack)) \
	/* tracer_start() or tracer_stop() turned the recording on or off. */ \
	X(42, region, F(UINT, recording)) \
	/* The stack of one of a few page faults in anonymous memory. */ \
	X(100, touch, F(ADDR, addr) F(STACK, stack)) \
	/* \
	 * An estimate of what a stack has allocated since its last such event, in blocks that have \
	 * no events of their own, and of the change in its live ones. \
	 */ \
	X(112, heap_flow, F(STACK, stack) F(UINT, allocs) F(UINT, bytes) F(INT, live_allocs) \
			  F(INT, live_bytes) F(UINT, min_size) F(UINT, max_size))
/* clang-format on */

enum heap_method {
	HEAP_BY_PRELOAD = 1,
	HEAP_BY_UPROBES,
	HEAP_BY_AGENT,
};

/* Why a heap's blocks are not all in alloc and free events. */
enum heap_flag {
	HEAP_IN_WINDOWS = 1, /* Traps were in place for only a part of the time. */
	HEAP_FROM_GO = 2,    /* The memory profile that Go's runtime keeps. */
	HEAP_CUT_SHORT = 4,  /* Its hooks may have been taken out, for a debugger. */
};

/* With neither READ nor WRITE, the sample gave no address, and the others may say why. */
enum memory_flag {
	MEMORY_READ = 1,
	MEMORY_WRITE = 2,
	MEMORY_BY_TIME = 4,	  /* From a timer's sample, not from a count of accesses. */
	MEMORY_NO_OPERAND = 8,	  /* The instruction touched no memory. */
	MEMORY_CLOBBERED = 16,	  /* The registers no longer hold the address. */
	MEMORY_NO_CODE = 32,	  /* Which instruction ran last cannot be told. */
	MEMORY_CONTENDED = 64,	  /* Another core held the line modified. */
	MEMORY_SAME_SAMPLE = 128, /* A further operand of the previous event's instruction. */
	MEMORY_STACK = 256,	  /* In the mapping that the stack pointer was in. */
};

/* Where the data came from. */
enum memory_level {
	MEMORY_LEVEL_UNKNOWN,
	MEMORY_LEVEL_L1,
	MEMORY_LEVEL_FILL_BUFFER,
	MEMORY_LEVEL_L2,
	MEMORY_LEVEL_L3,
	MEMORY_LEVEL_RAM,
	MEMORY_LEVEL_REMOTE,
	MEMORY_LEVEL_OTHER,
	MEMORY_LEVEL_COUNT,
};
