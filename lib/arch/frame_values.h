/* Arithmetic and memory for the values that reading ahead keeps track of; see frame_exit.h. */
#pragma once

#include <stdlib.h>

#include "arch/frame_exit.h"

#define FRAME_STORE_LIMIT 48
#define FRAME_OFFSET_LIMIT (1 << 24)
#define FRAME_VALUE_UNKNOWN ((struct frame_value){ .base = FRAME_BASE_UNKNOWN })

/* What has been written to the stack since the start. */
struct frame_stores {
	struct {
		struct frame_value address, value;
	} items[FRAME_STORE_LIMIT];
	unsigned count;
};

static inline struct frame_value value_add(struct frame_value value, int64_t addend)
{
	if (!addend)
		return value;
	if (value.loaded || value.base == FRAME_BASE_UNKNOWN || addend <= -FRAME_OFFSET_LIMIT ||
	    addend >= FRAME_OFFSET_LIMIT || abs(value.offset) >= FRAME_OFFSET_LIMIT)
		return FRAME_VALUE_UNKNOWN;
	value.offset += (int32_t)addend;
	return value;
}

static inline struct frame_value value_load(const struct frame_stores *stores,
					    struct frame_value address)
{
	if (address.loaded || address.base == FRAME_BASE_UNKNOWN ||
	    stores->count > FRAME_STORE_LIMIT)
		return FRAME_VALUE_UNKNOWN;
	for (unsigned i = stores->count; i--;)
		if (stores->items[i].address.base == address.base &&
		    stores->items[i].address.offset == address.offset)
			return stores->items[i].value;
	address.loaded = true;
	bool on_stack = address.base == FRAME_BASE_SP || address.base == FRAME_BASE_FP;
	return on_stack ? address : FRAME_VALUE_UNKNOWN;
}

static inline void value_store(struct frame_stores *stores, struct frame_value address,
			       struct frame_value value)
{
	if (address.loaded || address.base < FRAME_BASE_SP || address.base == FRAME_BASE_UNKNOWN)
		return;
	if (stores->count < FRAME_STORE_LIMIT) {
		stores->items[stores->count].address = address;
		stores->items[stores->count].value = value;
	}
	stores->count++;
}
