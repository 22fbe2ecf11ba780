/* Hot functions, syscalls and waits of the last moment, from a trace that is still arriving. */
#pragma once

#include "analysis/cpu/call_tree.h"
#include "analysis/cpu/samples.h"
#include "query/rows.h"

enum live_table {
	LIVE_FUNCTIONS,
	LIVE_SYSCALLS,
	LIVE_WAITS,
	LIVE_TABLE_COUNT,
};

struct live_thread;
struct live_sum;

/* Starts zeroed, but for the first two members. */
struct live {
	const struct tracer_reader *reader;
	uint64_t since_ns;
	/* Private. */
	struct sample_set samples;
	struct intern keys;
	VEC(struct live_sum) sums;
	VEC(struct live_thread) threads;
};

/* Takes every event of the trace. */
struct tracer_error *live_add(struct live *live, const struct tracer_event *event);
/* Fills in zeroed rows with what happened from since_ns to now, and starts the next interval. */
struct tracer_error *live_take(struct live *live, uint64_t now,
			       struct rows tables[LIVE_TABLE_COUNT]);
void live_deinit(struct live *live);
