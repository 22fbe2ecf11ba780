/* Converts a perf.data file into a trace. */
#pragma once

#include "format/encoder.h"
#include "symbols/local_finder.h"

struct perf_import_options {
	struct local_options local; /* same_boot is ignored: the file tells. */
	/* Hears each line that is also stored as a note: what is damaged or left out. Optional. */
	void (*on_note)(void *arg, const char *text);
	void *arg;
};

struct perf_import_totals {
	uint64_t samples, pt_bytes;
	struct encoder_totals trace;
};

/*
 * Reads perf_fd to its end, and writes a whole trace to trace_fd. From a damaged file it takes what
 * precedes the damage, and leaves the trace unfinished. It forks, so start no thread before it.
 */
struct tracer_error *perf_import(int perf_fd, int trace_fd,
				 const struct perf_import_options *options,
				 struct perf_import_totals *ret);
