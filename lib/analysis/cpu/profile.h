/* The views of samples: which functions, under which callers, at which instructions. */
#pragma once

#include "analysis/cpu/call_tree.h"
#include "analysis/cpu/samples.h"
#include "query/rows.h"

enum flat_grouping {
	FLAT_BY_FUNCTION,
	FLAT_BY_LINE,
	FLAT_BY_OBJECT,
	FLAT_BY_THREAD,
	FLAT_BY_PROCESS,
};

struct profile_options {
	const char *event; /* NULL for the CPU's. */
	bool strip_unknown;
	enum flat_grouping by; /* flat */
	bool sort_by_cumul;    /* flat */
	bool callers;	       /* tree */
	double min_percent;    /* tree, graph: what weighs less is left out. */
	size_t max_nodes;      /* graph */
};

struct tracer_error *profile_flat(struct tracer_reader *reader,
				  const struct profile_options *options, struct rows *rows);
/* A row for each node, depth first. */
struct tracer_error *profile_tree(struct tracer_reader *reader,
				  const struct profile_options *options, struct rows *rows);
/* A row for each function, with a null "caller_id", then one for each call between two of them. */
struct tracer_error *profile_graph(struct tracer_reader *reader,
				   const struct profile_options *options, struct rows *rows);
/* A row for each sampled instruction of the function. */
struct tracer_error *profile_histogram(struct tracer_reader *reader, const char *event,
				       const char *function, struct rows *rows);

/* Reads the samples into a tree and finishes it. Describes them in the rows' facts and notes. */
struct tracer_error *profile_read(struct tracer_reader *reader, const char *event,
				  struct call_tree *tree, struct rows *rows);
/* The facts "samples", "weight" and "event". */
void profile_describe(const struct tracer_reader *reader, const struct sample_set *samples,
		      struct rows *rows);

#define cell_percent(part, whole) cell_real(percent_of(part, whole))
