/*
 * Moves the lanes of a pair that have changed to the front, and back, with no branch on which they
 * are: a processor could not predict that. It needs no libc.
 */
#pragma once

#include <cpuid.h>
#include <emmintrin.h>
#include <stdbool.h>

#define LANES_ZERO 0x80 /* In a shuffle: this byte becomes 0. */

struct lane_shuffles {
	unsigned char by_mask[256][16];
	unsigned char sizes[256]; /* Of each mask's lanes, in bytes. */
	bool native;		  /* The processor has pshufb. */
};

static inline void lane_shuffles_init(struct lane_shuffles *shuffles, bool to_front)
{
	unsigned unused, features = 0;
	__get_cpuid(1, &unused, &unused, &features, &unused);
	shuffles->native = features & bit_SSSE3;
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

/* native is apart so that it can be a constant. The assembly spares callers a need for SSSE3. */
static inline __m128i lanes_shuffle(const struct lane_shuffles *shuffles, bool native,
				    unsigned mask, __m128i lanes)
{
	const unsigned char *shuffle = shuffles->by_mask[mask];
	if (__builtin_expect(native, 1)) {
		__asm__("pshufb %1, %0"
			: "+x"(lanes)
			: "x"(_mm_loadu_si128((const void *)shuffle)));
		return lanes;
	}
	unsigned char from[16], to[16];
	_mm_storeu_si128((void *)from, lanes);
	for (unsigned i = 0; i < 16; i++)
		to[i] = shuffle[i] == LANES_ZERO ? 0 : from[shuffle[i]];
	return _mm_loadu_si128((const void *)to);
}
