/*
 * A thread that reads, decompresses and decodes one chunk of events at a time, for the reader's own
 * thread, which makes all of these calls. The events come over in small batches, so a prefetcher's
 * memory is that of the chunk's payload, however many events are in it.
 */
#pragma once

#include "format/event.h"
#include "reader/input.h"

struct prefetcher;

/* What column_reader_read_changes() wrote. */
struct batch {
	const unsigned char *next, *end;
};

/* Borrows fd, a file's. NULL if there is no memory or thread to be had. */
struct prefetcher *prefetcher_create(int fd);
void prefetcher_destroy(struct prefetcher *prefetcher);
/* The same in the child of a fork, which has the prefetcher's memory but not its thread. */
void prefetcher_destroy_inherited(struct prefetcher *prefetcher);

/* Starts an idle prefetcher on the events of these kinds. False when memory runs out. */
bool prefetcher_start(struct prefetcher *prefetcher, const struct found_chunk *chunk,
		      kind_set kinds);
/* Makes it idle, which ends the life of its payload and its batch. */
void prefetcher_stop(struct prefetcher *prefetcher);

/* Waits for the payload. False if it could not be read or is damaged. */
bool prefetcher_payload(struct prefetcher *prefetcher, struct bytes *ret);
/* Gives back the last batch and waits for another. After the last, sets *malformed and is false. */
bool prefetcher_next_batch(struct prefetcher *prefetcher, struct batch *ret, bool *malformed);
