/* Who holds the mutexes that threads are still waiting for at the end of a trace. */
#pragma once

#include "analysis/latency/waits.h"

/* A zeroed one is empty. */
struct deadlocks {
	VEC(struct lock_wait {
		struct wait_span span;
		size_t visit; /* 1 + the index of the wait from which the search reached it. */
	})
	waits;
	struct map by_tid;
};

/* Takes any wait, and keeps those that never ended on something that looks like a mutex. */
struct tracer_error *deadlocks_add(struct deadlocks *deadlocks, const struct wait_span *span);
/* Adds a note for each cycle, and for the first few owners outside one. */
void deadlocks_explain(struct deadlocks *deadlocks, const struct tracer_reader *reader,
		       struct rows *rows);
void deadlocks_deinit(struct deadlocks *deadlocks);

/* The global variable that a wait's futex_symbol names, or NULL. */
const char *futex_name(const struct tracer_reader *reader, uint32_t futex_symbol);
