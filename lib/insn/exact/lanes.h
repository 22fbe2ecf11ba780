/*
 * Moves the lanes of a pair that have changed to the front, and back, with no branch on which they
 * are: a processor could not predict that. It needs no libc.
 */
#pragma once

#include "vector.h"

#define LANES_ZERO 0x80 /* In a shuffle: this byte becomes 0. */

struct lane_shuffles {
	unsigned char by_mask[256][16];
	unsigned char sizes[256]; /* Of each mask's lanes, in bytes. */
	bool native;		  /* The processor can shuffle. */
};

static inline void lane_shuffles_init(struct lane_shuffles *shuffles, bool to_front)
{
	shuffles->native = vector_can_shuffle();
	for (unsigned mask = 0; mask < 256; mask++) {
		unsigned char *shuffle = shuffles->by_mask[mask], size = 0;
		for (unsigned char byte = 0; byte < 16; byte++) {
			shuffle[byte] = LANES_ZERO;
			if (!(mask >> (byte / 2) & 1))
				continue;
			shuffle[to_front ? size : byte] = to_front ? byte : size;
			size++;
		}
		shuffles->sizes[mask] = size;
	}
}

/* native is apart so that it can be a constant. */
static inline vector lanes_shuffle(const struct lane_shuffles *shuffles, bool native, unsigned mask,
				   vector lanes)
{
	const unsigned char *shuffle = shuffles->by_mask[mask];
	if (__builtin_expect(native, 1))
		return vector_shuffle(lanes, *(const vector *)shuffle);
	unsigned char from[16], to[16];
	*(vector *)from = lanes;
	for (unsigned i = 0; i < 16; i++)
		to[i] = shuffle[i] == LANES_ZERO ? 0 : from[shuffle[i]];
	return *(const vector *)to;
}
