/* The hooks' large tables. Zeroed ones are empty. */
#pragma once

#include <stdint.h>

#include "arch/page.h"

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
	/* Unwinding rules, by 16 bits of the return address. */
	uint64_t rules[1 << 16];
} __attribute__((aligned(SMALLEST_PAGE_SIZE)));

extern struct hook_tables hook_tables __attribute__((visibility("hidden")));
