/* What held a program up, worst first: the list that the summary opens with. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

/*
 * Runs every rule in one pass over the trace, which has these kinds of event. A row has "kind",
 * "text", "impact_ns", "impact_bytes", "pid", "tid", "start_ns", "end_ns" and "evidence", which is
 * a command without the options that select the trace.
 */
struct tracer_error *findings_read(struct tracer_reader *reader, kind_set kinds, struct rows *rows);
