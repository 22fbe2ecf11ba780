/* The hooks' large tables. Zeroed ones are empty. */
#pragma once

#include <stdint.h>

#include "arch/page.h"

/* The preload library serves one recording, and the agent is built for more. */
#ifndef HOOK_SESSION_COUNT
#define HOOK_SESSION_COUNT 1
#endif

#define FILTER_BITS 16
#define BUCKET_SLOTS 7

struct hook_tables {
	/* How many sampled blocks have each heap_hash(). */
	uint8_t filter[1 << FILTER_BITS];
	/* Those blocks. A bucket that has overflowed claims every block. */
	struct {
		const void *blocks[BUCKET_SLOTS];
		uint64_t overflowed;
	} sampled[1 << FILTER_BITS];
	/* The keys of the stacks that a writer has. One that is pushed out is only sent again. */
	uint64_t sent_stacks[1 << 16];
} __attribute__((aligned(SMALLEST_PAGE_SIZE)));

#pragma GCC visibility push(hidden)

extern struct hook_tables hook_tables[HOOK_SESSION_COUNT];
/* Unwinding rules, by 16 bits of the return address. */
extern uint64_t hook_rules[1 << 16] __attribute__((aligned(SMALLEST_PAGE_SIZE)));

#pragma GCC visibility pop
