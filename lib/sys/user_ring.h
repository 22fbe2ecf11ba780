/* Making a user ring, and reading one. wire/user_ring.h has the layout. */
#pragma once

#include "base/error.h"
#include "wire/user_ring.h"

#define USER_RING_SIZE_LIMIT (1ULL << 30)

/* A sealed, close-on-exec memfd. Its pages are allocated as they are first written. */
struct tracer_error *user_ring_create(struct user_ring_shape shape, int *ret);

/* Producers can change the shared memory at any moment, so all that is relied on is kept here. */
struct user_ring_reader {
	struct user_ring *ring;
	struct user_ring_shape shape;
	uint64_t tails[USER_RING_SHARD_LIMIT];
	uint64_t heartbeat, lost;
	struct record *copy;
};

/* Borrows fd for the call. */
struct tracer_error *user_ring_reader_init(struct user_ring_reader *reader, int fd);
/* Tells the producers that the recording is over. Accepts a zeroed reader. */
void user_ring_reader_deinit(struct user_ring_reader *reader);

/* Frees the shards that a producer which is gone has left locked. */
void user_ring_unlock(struct user_ring_reader *reader, uint32_t owner);

/*
 * Takes a private copy of a record, which lasts for the call. Its size is right; its kind, time,
 * ids and contents are whatever the program wrote. False leaves it, and its shard, for the next
 * read.
 */
typedef bool user_record_fn(void *arg, uint32_t shard, struct record *record);

/*
 * Passes on what each shard holds, and shows the producers that the reader lives: call it every
 * round. Returns how many records were dropped since the last call; a malformed shard counts as
 * one.
 */
uint64_t user_ring_read(struct user_ring_reader *reader, user_record_fn *fn, void *arg);
