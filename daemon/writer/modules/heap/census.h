/* What the last calls of a window say about a process's allocations while it runs untrapped. */
#pragma once

#include "wire/heap_windows.h"
#include "writer/modules/heap/live_heap.h"

struct heap_call {
	uint64_t freed, addr, size;
	struct live_site *site; /* If it has a stack. */
	uint32_t tid, flags;
	uint32_t before_ns, inside_ns, handler_ns;
};

/* A block with a stack. */
struct census_sample {
	struct live_site *site;
	uint64_t addr, size;
	double blocks; /* How many it stands for. */
	double kept;   /* The share of those by which the heap grew. */
};

struct census {
	VEC(struct census_sample) samples;
	double own_ns;	 /* The CPU time that the calls' threads would have taken without traps. */
	double doubt;	 /* own_ns may be too large by this factor. */
	double released; /* Older blocks that were freed, beyond those that were replaced. */
};

/* Fills in a zeroed one from calls in their order. False when memory runs out. */
bool census_take(struct census *census, const struct heap_call *calls, size_t count,
		 uint64_t interval);
