/* Function calls, from probes or from an instruction trace: counts, times and nesting. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

enum calls_shape {
	CALLS_FLAT, /* A row for each function. */
	CALLS_TREE, /* A row for each path of calls, callers first. */
};

enum calls_feed {
	CALLS_PROBES,
	CALLS_PROBES_OR_INSTRUCTIONS, /* Instructions only if the trace has no probes. */
};

struct tracer_error *calls_analyse(struct tracer_reader *reader, enum calls_shape shape,
				   enum calls_feed feed, struct rows *rows);
