/* Converts a trace into a perf.data file. */
#pragma once

#include "reader/reader.h"

/* Samples, PT, and the tasks, mappings, switches and losses around them. It rewinds the reader. */
struct tracer_error *perf_export(struct tracer_reader *reader, FILE *out);
