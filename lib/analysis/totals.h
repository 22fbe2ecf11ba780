/* Counts over everything that passes the filter, for `stat` and the summary. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

struct counter_total {
	uint32_t name; /* A string. */
	bool sampled;  /* Else it is a tracepoint, whose value is exact. */
	uint64_t value;
	uint64_t enabled_ns, running_ns; /* Equal unless it had to share the hardware. */
};

struct totals {
	uint64_t duration_ns;
	kind_set kinds;			   /* Those that occur. */
	uint64_t counts[EVENT_KIND_LIMIT]; /* With the syscalls and switches that were thinned. */
	uint64_t major_faults, syscall_errors;
	uint64_t late; /* Events with EVENT_LATE. */
	uint64_t threads, processes;
	/* Optional input: the process that the recording was asked for, and whether it was run. */
	uint32_t named_pid;
	bool named_was_run;
	/* That one if it is selected, else that of the busiest thread. pid is 0 if there is none.
	 */
	uint32_t subject_pid;
	struct buf subject; /* The command that was run, its last command line, or its name. */
	/* What the kernel counted, over those threads that have a first and a last reading. */
	struct event_usage usage;
	uint64_t usage_threads;
	VEC(struct counter_total) counters;
};

#define scoped_totals scoped(totals_deinit) struct totals

/* totals starts zeroed, but for its input. */
struct tracer_error *totals_read(struct tracer_reader *reader, struct totals *totals);
void totals_deinit(struct totals *totals);

/* A row for each counter, with its ratio to another or to time. */
void totals_stat(const struct tracer_reader *reader, const struct totals *totals,
		 struct rows *rows);
