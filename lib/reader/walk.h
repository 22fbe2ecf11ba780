/* The loop over a reader's events that most analyses start with. */
#pragma once

#include "reader/reader.h"

typedef struct tracer_error *event_fn(void *arg, const struct tracer_event *event);

/* Calls fn for each event of these kinds that passes the filter, until it fails. */
static inline struct tracer_error *events_for_each(struct tracer_reader *reader, uint64_t kinds,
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
events_for_each_unfiltered(struct tracer_reader *reader, uint64_t kinds, event_fn *fn, void *arg)
{
	reader_want(reader, kinds);
	for (uint64_t to = reader_to_ns(reader);;) {
		const struct tracer_event *event;
		TRY(reader_next_unfiltered(reader, &event));
		/* A pipe's end moves on as it is read. */
		if (!event || (event->time > to && event->time > (to = reader_to_ns(reader))))
			return NULL;
		TRY(fn(arg, event));
	}
}

static inline bool reader_selects_event(const struct tracer_reader *reader,
					const struct tracer_event *event)
{
	return event->time >= reader_from_ns(reader) && reader_selects_task(reader, event->task) &&
	       reader_selects_cpu(reader, event->cpu);
}
