/*
 * Runs several views of one trace at once, on all CPUs. Each reads through a clone of the reader
 * however many threads there are, so neither its ids nor its rows depend on them.
 */
#pragma once

#include "views/view.h"

struct pass {
	view_fn *run;
	struct rows *rows; /* As a view_fn takes them. Their stacks end up as the input's. */
};

typedef VEC(struct pass) pass_list;

/* Work on the input's own reader, which the calling thread does before it joins in the passes. */
typedef struct tracer_error *own_work_fn(void *arg);

/* own_work may be NULL. The error is its own, or else that of the first pass in the list to fail.
 */
struct tracer_error *passes_run(struct input *input, const pass_list *passes, own_work_fn *own_work,
				void *arg);
