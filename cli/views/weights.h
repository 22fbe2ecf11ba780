/* A trace's stacks, weighed by CPU samples, blocked time or heap: what pictures are drawn from. */
#pragma once

#include "analysis/cpu/call_tree.h"
#include "views/view.h"

enum measure_id {
	MEASURE_CPU,
	MEASURE_WAITS,
	MEASURE_HEAP,
	MEASURE_LIVE,
	MEASURE_COUNT,
};

struct measure {
	const char *title;
	enum cell_type type; /* Of a weight. */
	const char *view;    /* That has a row for each stack, with these two keys. */
	const char *weight_key, *count_key;
	const char *by; /* If the view needs one for that. */
};

extern const struct measure measures[MEASURE_COUNT];
extern const char *const measure_names[];	   /* Ends with NULL. */
extern const struct option_spec measure_options[]; /* --measure and --event */

struct weights {
	enum measure_id measure;
	struct map weights, counts; /* By stack. For the CPU, sample_weight() and samples. */
	uint64_t total, count;
	const char
		*event; /* For the CPU: what was sampled, and whether all samples weigh the same. */
	bool uniform;
};

#define scoped_weights scoped(weights_deinit) struct weights

/* Restarts the input, and fills in zeroed weights. */
struct tracer_error *weights_read(struct input *input, enum measure_id measure,
				  struct weights *weights);
/* The same from the rows of the measure's view. */
struct tracer_error *weights_of_rows(const struct rows *rows, enum measure_id measure,
				     struct weights *weights);
/* weights_read() for --measure. It warns if there are none. */
struct tracer_error *weights_read_chosen(struct input *input, struct weights *weights);
void weights_deinit(struct weights *weights);
