/* The kernel's buffer for each CPU: what the collector allocates, and the supervisor charges. */
#pragma once

#include "shared/recording.h"

#define DEFAULT_BUFFER_SIZE (8 * MIB)
#define DEFAULT_BUFFER_TOTAL (256 * MIB)
#define MAPPING_RING_SIZE MIB

/* Gives a power of two. */
static inline size_t buffer_size_choose(const struct recording *recording, uint64_t cpu_count)
{
	uint64_t fallback = DEFAULT_BUFFER_SIZE;
	while (fallback > MIB / 2 && fallback * cpu_count > DEFAULT_BUFFER_TOTAL)
		fallback /= 2;
	uint64_t wanted = recording_number(recording, "buffer") ?: fallback;
	size_t size = (size_t)getpagesize();
	while (size < wanted)
		size *= 2;
	return size;
}
