/* What a recording's request says about the heap, for collector and writer alike. */
#pragma once

#include "shared/recording.h"
#include "wire/heap_records.h"
#include "wire/heap_windows.h"

#define HEAP_CHANNEL "heap"

/* The user ring of the preload library or the agent, or -1. */
static inline int heap_request_ring(const struct recording *recording)
{
	return message_fd(&recording->request, "heap_ring", 0);
}

static inline uint64_t heap_request_interval(const struct recording *recording)
{
	return recording_number(recording, "heap_interval");
}

/* The agent's trap, or -1. Processes that map it have the agent, and all others get uprobes. */
static inline int heap_request_trap(const struct recording *recording)
{
	return heap_request_ring(recording) < 0 ? -1
						: message_fd(&recording->request, "heap_trap", 0);
}

static inline bool heap_request_preloads(const struct recording *recording)
{
	return heap_request_ring(recording) >= 0 && heap_request_trap(recording) < 0;
}

/* The percentage of the time that traps may take. Whoever asks for every block accepts the cost. */
static inline unsigned heap_request_overhead(const struct recording *recording)
{
	bool given = json_object_get(recording->options, "heap_overhead");
	return !given && heap_request_interval(recording) == 1
		       ? HEAP_UNBOUNDED
		       : (unsigned)recording_number(recording, "heap_overhead");
}
