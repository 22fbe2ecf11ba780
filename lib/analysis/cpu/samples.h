/* The samples of one event, added up by stack. */
#pragma once

#include "reader/reader.h"

/* Recursion aside, every view of samples costs time for each stack, not for each sample. */
struct sample_set {
	uint32_t event; /* Its name, a string. */
	uint64_t count, period;
	struct map counts; /* By stack, or by task index with SAMPLES_BY_TASK. */
};

enum sample_grouping {
	SAMPLES_BY_STACK,
	SAMPLES_BY_TASK,
};

#define scoped_samples scoped(sample_set_deinit) struct sample_set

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
