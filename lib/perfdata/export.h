/* Converts a trace into a perf.data file. */
#pragma once

#include "perfdata/export_names.h"

/*
 * Samples, PT, and the tasks, mappings, switches and losses around them. It rewinds the reader.
 * The runtimes' functions go into names, which perf will look for at the absolute names_path.
 * With a NULL path they are left out, and the reader should show interpreters' own frames.
 */
struct tracer_error *perf_export(struct tracer_reader *reader, FILE *out, const char *names_path,
				 struct export_names *names);
