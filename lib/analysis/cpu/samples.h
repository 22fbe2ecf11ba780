/* The samples of one event, added up by stack. */
#pragma once

#include "reader/reader.h"

/* Recursion aside, every view of samples costs time for each stack, not for each sample. */
struct sample_set {
	uint32_t event; /* Its name, a string. */
	uint64_t count, period, weight;
	struct map counts, weights; /* By stack, or by task index with SAMPLES_BY_TASK. */
	uint64_t first_weight;
	bool weights_differ;
};

enum sample_grouping {
	SAMPLES_BY_STACK,
	SAMPLES_BY_TASK,
};

#define scoped_samples scoped(sample_set_deinit) struct sample_set

/* A sample weighs its period. A perf.data may have none. */
static inline uint64_t sample_weight(const struct tracer_event *event)
{
	return event->sample.period ?: 1;
}

/* Adds count samples, which together have this weight. False when memory runs out. */
bool sample_set_add(struct sample_set *set, uint64_t key, uint64_t count, uint64_t weight);

/*
 * Reads the samples of the named event into a zeroed set. With NULL it takes the CPU's clock or
 * cycles, or failing that the event with the most samples.
 */
struct tracer_error *sample_set_read(struct tracer_reader *reader, const char *event,
				     enum sample_grouping grouping, struct sample_set *set);
void sample_set_deinit(struct sample_set *set);

/* Whether an event's periods are nanoseconds; whether it stands for time on a CPU in any unit. */
bool sample_event_is_clock(const char *name);
bool sample_event_is_cpu(const char *name);
