/* What a recording's request says about the heap, for collector and writer alike. */
#pragma once

#include "shared/recording.h"
#include "wire/heap_records.h"

#define HEAP_CHANNEL "heap"

/* The user ring of the preload library, or -1 if the heap is followed by uprobes. */
static inline int heap_request_ring(const struct recording *recording)
{
	return message_fd(&recording->request, "heap_ring", 0);
}

static inline uint64_t heap_request_interval(const struct recording *recording)
{
	return recording_number(recording, "heap_interval");
}
