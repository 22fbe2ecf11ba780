/*
 * One process's heap where traps are in place only during windows (wire/heap_windows.h).
 *
 * What a window saw is taken to go on through the gap after it, for as long as the process runs.
 * A free in a gap is missed, so no block stays live just because its end was not seen. Live bytes
 * rise only by a window's excess of allocations over frees, and only as far as resident memory
 * does.
 */
#pragma once

#include "writer/modules/heap/census.h"

/* Zero it, and set `live`. */
struct heap_windows {
	struct live_heap *live;
	/* The window that is open, or will be next. */
	VEC(struct heap_call) calls; /* The last ones. */
	int64_t net_blocks;
	uint64_t seen_ns, open_cpu_ns;
	bool incomplete;
	/* The one before it, until the gap between them has been accounted for. */
	struct census census;
	struct map suspects; /* By address, the sample that may have been kept, from 1. */
	double busy_share;   /* Of the process's CPU time, what the allocating threads took. */
	uint64_t close_cpu_ns, gap_cpu_ns, open_time, ended_threads_ns;
	bool in_gap;
	uint32_t tid; /* A thread that was alive at the last edge. */
	/* Private memory: the last reading, and how much of its growth no block stands for yet. */
	uint64_t resident, first_resident;
	double unexplained;
};

/* These are false when memory runs out. site is NULL for a call without a stack. */
bool heap_windows_call(struct heap_windows *windows, const struct heap_call_record *record,
		       struct live_site *site);
bool heap_windows_edge(struct heap_windows *windows, struct writer *writer,
		       const struct heap_edge_record *edge);
/* Takes the process's events of the kinds resident and usage. */
void heap_windows_observe(struct heap_windows *windows, const struct tracer_event *event);
/* Each round. `place` has the time and the thread for any events. */
void heap_windows_poll(struct heap_windows *windows, struct writer *writer,
		       const struct record *place);
/* Accounts for the last gap, when the process or the recording ends. */
void heap_windows_finish(struct heap_windows *windows, struct writer *writer,
			 const struct record *place);
void heap_windows_deinit(struct heap_windows *windows);
