#include "reader/chunk_events.h"

struct tracer_error *chunk_events_load(struct chunk_events *events, const struct found_chunk *chunk,
				       kind_set kinds, uint64_t until, struct cursor *ret,
				       bool *intact)
{
	struct bytes payload;
	events->chunk = *chunk;
	events->prefetcher = ahead_take(&events->ahead, events->input, chunk, kinds, until);
	*intact = events->prefetcher && prefetcher_payload(events->prefetcher, &payload);
	if (!*intact) {
		events->prefetcher = NULL;
		events->payload.size = 0;
		TRY(input_load(events->input, chunk, &events->payload, intact));
		payload = buf_bytes(&events->payload);
	}
	*ret = cursor_of(payload);
	return NULL;
}

struct tracer_error *chunk_events_open(struct chunk_events *events, struct cursor *cur)
{
	events->directory = *cur;
	struct tracer_error *err = column_reader_open(&events->columns, cur, &events->chunk.header);
	if (!events->columns.left)
		events->prefetcher = NULL;
	events->batch = (struct batch){ 0 };
	events->taken = 0;
	return err;
}

/* Decodes the payload again on this thread, as far as the prefetcher's events have been taken. */
static void prefetcher_replace(struct chunk_events *events)
{
	/* It cannot fail, since it allocates only the first time. */
	tracer_error_destroy(
		column_reader_open(&events->columns, &events->directory, &events->chunk.header));
	struct tracer_event skipped;
	for (; events->taken; events->taken--)
		column_reader_next(&events->columns, events->ahead.kinds, &skipped);
}

void chunk_events_refill(struct chunk_events *events, kind_set kinds)
{
	if (kinds != events->ahead.kinds || ahead_is_inherited(&events->ahead))
		prefetcher_replace(events);
	else if (prefetcher_next_batch(events->prefetcher, &events->batch, &events->malformed))
		return;
	else
		events->columns.left = 0;
	events->prefetcher = NULL;
}

void chunk_events_reset(struct chunk_events *events)
{
	ahead_reset(&events->ahead);
	events->prefetcher = NULL;
	events->columns.left = 0;
}

void chunk_events_deinit(struct chunk_events *events)
{
	ahead_deinit(&events->ahead);
	buf_deinit(&events->payload);
	column_reader_deinit(&events->columns);
}
