/* What each thread was doing: running, waiting for a CPU, or blocked. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

struct state_span {
	const struct task *task; /* It lasts for the call. */
	enum task_state state;	 /* TASK_RUNNING, TASK_RUNNABLE or TASK_BLOCKED. */
	uint64_t start_ns, end_ns;
	uint32_t cpu;		/* Where it runs or last ran, or TRACER_NO_CPU. */
	bool switched_out;	/* It ends with a switch inside the range. */
	bool follows_migration; /* It starts inside the range, on another CPU than the last. */
};

typedef struct tracer_error *state_span_fn(void *arg, const struct state_span *span);

/*
 * Calls fn for each stretch of a selected thread in one state, cut to the range, as it ends. There
 * are none if scheduling was not recorded.
 */
struct tracer_error *states_for_each(struct tracer_reader *reader, state_span_fn *fn, void *arg);

/*
 * A row for each thread, the busiest first. The facts are the sums of the three times, and the
 * number and time of the threads that slept throughout.
 */
struct tracer_error *states_by_thread(struct tracer_reader *reader, struct rows *rows);
