/*
 * A thread that reads, decompresses and decodes one chunk of events at a time, for the reader's own
 * thread, which makes all of these calls. The events come over in small batches, so a lane's memory
 * is that of the chunk's payload, however many events are in it.
 */
#pragma once

#include "reader/input.h"

struct lane;

/* What column_reader_read_changes() wrote. */
struct batch {
	const unsigned char *next, *end;
};

/* Borrows fd, a file's. NULL if there is no memory or thread to be had. */
struct lane *lane_create(int fd);
void lane_destroy(struct lane *lane);
/* The same in the child of a fork, which has the lane's memory but not its thread. */
void lane_destroy_inherited(struct lane *lane);

/* Starts an idle lane on the events of these kinds. False when memory runs out. */
bool lane_start(struct lane *lane, const struct found_chunk *chunk, uint64_t kinds);
/* Makes it idle, which ends the life of its payload and its batch. */
void lane_stop(struct lane *lane);

/* Waits for the payload. False if it could not be read or is damaged. */
bool lane_payload(struct lane *lane, struct bytes *ret);
/* Gives back the last batch and waits for another. After the last, sets *malformed and is false. */
bool lane_next_batch(struct lane *lane, struct batch *ret, bool *malformed);
