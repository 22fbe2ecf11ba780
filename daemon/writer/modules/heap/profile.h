/* Turns the changes in a profile that a runtime keeps of its own heap into events. */
#pragma once

#include "runtimes/host.h"
#include "writer/modules/heap/live_heap.h"

/* A zeroed one has not been read. */
struct heap_profile {
	struct map entries; /* By the runtime's key. */
	/* Else the next reading tells what is live, but its allocations predate the recording. */
	bool counts_allocs;
};

/* place is the time and a thread for the events. False when memory runs out. */
bool heap_profile_read(struct heap_profile *profile, struct live_heap *live, struct writer *writer,
		       struct runtime_process *runtime, const struct record *place);
void heap_profile_deinit(struct heap_profile *profile);
