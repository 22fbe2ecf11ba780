/* The payload and the events of the chunk being read, from a prefetcher or else decoded on the
 * spot. */
#pragma once

#include "format/columns.h"
#include "reader/ahead.h"

/* A zeroed one with `input` set has no events. */
struct chunk_events {
	struct input *input;
	struct found_chunk chunk;
	bool malformed; /* The events ended early. The caller clears it. */

	struct buf payload;
	struct column_reader columns;

	struct ahead ahead;
	struct prefetcher *prefetcher; /* If the events come from one. */
	struct batch batch;
	uint64_t taken;		 /* From the prefetcher. */
	struct cursor directory; /* Where the columns were opened. */
};

/*
 * Gives the payload of the chunk just found, of any type, unless it is not *intact. kinds and until
 * say which events are likely to be asked for from here on.
 */
struct tracer_error *chunk_events_load(struct chunk_events *events, const struct found_chunk *chunk,
				       kind_set kinds, uint64_t until, struct cursor *ret,
				       bool *intact);
/* For a chunk of events. cur is in that payload, after the strings and stacks. */
struct tracer_error *chunk_events_open(struct chunk_events *events, struct cursor *cur);
/* Drops the rest, before the input's position is changed. */
void chunk_events_reset(struct chunk_events *events);
void chunk_events_deinit(struct chunk_events *events);

/* Private: gets the prefetcher's next batch, or else leaves the prefetcher. */
void chunk_events_refill(struct chunk_events *events, kind_set kinds);

/* As column_reader_next(). */
static inline bool chunk_events_next(struct chunk_events *events, kind_set kinds,
				     struct tracer_event *ret)
{
	struct batch *batch = &events->batch;
	while (events->prefetcher) {
		if (batch->next == batch->end || kinds != events->ahead.kinds) {
			chunk_events_refill(events, kinds);
			continue;
		}
		/* The batch is in another CPU's cache. */
		__builtin_prefetch(batch->next + 1024);
		batch->next +=
			column_reader_apply(&events->columns, (const void *)batch->next, ret);
		events->taken++;
		return true;
	}
	if (column_reader_next(&events->columns, kinds, ret))
		return true;
	events->malformed |= events->columns.failed;
	events->columns.failed = false;
	return false;
}
