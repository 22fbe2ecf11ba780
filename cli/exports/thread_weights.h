/* The weights of views/weights.h again, for the formats that keep threads apart. */
#pragma once

#include "views/weights.h"

struct thread_weight {
	const struct task *task; /* Lasts for the call. NULL for the heap, which is no thread's. */
	uint32_t pid, stack;
	uint64_t weight;
};

typedef struct tracer_error *thread_weight_fn(void *arg, const struct thread_weight *part);

/* Gives the parts that add up to the weights, which were read from this input: samples in order. */
struct tracer_error *thread_weights_for_each(struct input *input, const struct weights *weights,
					     thread_weight_fn *fn, void *arg);

/* "nanoseconds" or "bytes"; NULL where a weight counts events, such as cycles. */
const char *weights_unit(const struct weights *weights);
