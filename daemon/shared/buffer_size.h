/* The kernel's buffers for each CPU: what the collector allocates, and the supervisor charges. */
#pragma once

#include "shared/recording.h"

/* Each online CPU has one for code and one for data, whatever -C says. */
#define MAPPING_RINGS_PER_CPU 2
/* Of the collector: ahead of ordinary work, so that a busy machine does not overflow the buffers.
 */
#define DRAIN_NICE (-10)

/* Both are powers of two, and their defaults shrink on a machine with many CPUs online. */
size_t buffer_size_choose(const struct recording *recording);
size_t mapping_ring_size(void);

/* The bytes of those that grow with --buffer, and of the rest. */
struct buffer_memory {
	uint64_t sized, fixed;
};

struct buffer_memory buffer_memory_reckon(const struct recording *recording);
