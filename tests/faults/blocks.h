/* The test allocator's record of each block, which lies just before the block. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define STACK_DEPTH 10

struct stack {
	uintptr_t frames[STACK_DEPTH]; /* Return addresses, innermost first, then zeros. */
};

struct block {
	_Alignas(16) struct block *previous, *next;
	void *base; /* What the C library gave. */
	size_t size;
	struct stack stack;
	uint32_t forks; /* Of the process that allocated it. */
	uint32_t reached;
	uint64_t magic;
};

/*
 * Sets `reached` in each block of the ring that static data, the calling thread's own data, or its
 * stack from stack_top outwards leads to. Blocks that have it set already count as roots.
 */
void blocks_mark(struct block *ring, const void *stack_top);
