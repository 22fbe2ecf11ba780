/* The kernel's buffer for each CPU: what the collector allocates, and the supervisor charges. */
#pragma once

#include "shared/recording.h"

#define DEFAULT_BUFFER_SIZE (8 * MIB)
#define DEFAULT_BUFFER_TOTAL (256 * MIB)
#define MAPPING_RING_SIZE MIB
#define BUFFER_SIZE_MIN (4 * KIB)
#define BUFFER_SIZE_MAX (256 * MIB) /* The verifier's bound on a variable offset is twice this. */

/* Gives a power of two. */
static inline struct tracer_error *buffer_size_choose(const struct recording *recording,
						      uint64_t cpu_count, size_t *ret)
{
	uint64_t fallback = DEFAULT_BUFFER_SIZE;
	while (fallback > MIB / 2 && fallback * cpu_count > DEFAULT_BUFFER_TOTAL)
		fallback /= 2;
	uint64_t wanted = recording_number(recording, "buffer", fallback);
	if (wanted > BUFFER_SIZE_MAX)
		return tracer_error_create(-EINVAL, "--buffer is for each CPU, and at most 256M");
	for (*ret = BUFFER_SIZE_MIN; *ret < wanted;)
		*ret *= 2;
	return NULL;
}
