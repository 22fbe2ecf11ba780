/* The loops over a reader's events that most analyses start with. */
#pragma once

#include "reader/reader.h"

typedef struct tracer_error *event_fn(void *arg, const struct tracer_event *event);

/* Calls fn for each event of these kinds that passes the filter, until it fails. */
static inline struct tracer_error *events_for_each(struct tracer_reader *reader, kind_set kinds,
						   event_fn *fn, void *arg)
{
	reader_want(reader, kinds);
	for (;;) {
		const struct tracer_event *event;
		TRY(tracer_reader_next(reader, &event));
		if (!event)
			return NULL;
		TRY(fn(arg, event));
	}
}

/* The same for every task and CPU, from the checkpoint before the range to the range's end. */
static inline struct tracer_error *
events_for_each_unfiltered(struct tracer_reader *reader, kind_set kinds, event_fn *fn, void *arg)
{
	reader_want(reader, kinds);
	for (uint64_t to = reader_limit_ns(reader);;) {
		const struct tracer_event *event;
		TRY(reader_next_until(reader, to, &event));
		if (!event)
			return NULL;
		TRY(fn(arg, event));
	}
}

/* An analysis that has state for each thread, and keeps none of a thread that has ended. */
struct thread_ops {
	kind_set kinds;
	unsigned keeps; /* enum reader_keep */
	bool reads_on;	/* See reader_read_on(). */
	size_t state_size;
	/* A thread's state is zeros at its first event. It is NULL for an event of no thread. */
	struct tracer_error *(*event)(void *arg, void *state, const struct tracer_event *event);
	/* When the thread is gone, or reading has ended. Only in that case does the task last. */
	struct tracer_error *(*end)(void *arg, void *state, const struct task *task);
	void (*deinit)(void *state); /* Optional. */
};

/* Gives the events that events_for_each_unfiltered() would. */
struct tracer_error *threads_walk(struct tracer_reader *reader, const struct thread_ops *ops,
				  void *arg);
