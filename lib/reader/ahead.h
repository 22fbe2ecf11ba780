/*
 * Guesses which chunks of a file will be read next, and has lanes decode them meanwhile. It decides
 * nothing: the reader finds each chunk as it would without it, and decodes by itself whatever was
 * not guessed or did not load. So damage is handled in one place, and results never differ.
 */
#pragma once

#include "reader/lane.h"

#define LANE_LIMIT 4

/* A zeroed one is ready. */
struct ahead {
	struct guess {
		struct lane *lane;
		struct found_chunk chunk;
	} guesses[LANE_LIMIT]; /* The first `pending` are at work, in the file's order. */
	unsigned lane_count, pending;
	bool lent;	   /* Whether the reader has the first. */
	uint64_t kinds;	   /* What they decode. */
	uint64_t position; /* Of the first header that has not been looked at. */
	pid_t owner;	   /* The process that has the threads; 0 before they start. */
	unsigned large_chunks;

	unsigned lanes_forgone; /* Of LANE_LIMIT. */
	bool eager;		/* Whatever the size of the chunks and the number of CPUs. */
};

/*
 * The lane that has this chunk of events, or NULL; it is the reader's until the next call of any
 * of these. Starts others on the chunks that follow, as far as the time `until`.
 */
struct lane *ahead_take(struct ahead *ahead, const struct input *input,
			const struct found_chunk *chunk, uint64_t kinds, uint64_t until);
/* Whether this is the child of a fork, in which the lanes must not be used. */
bool ahead_is_inherited(const struct ahead *ahead);
/* Forgets the guesses. */
void ahead_reset(struct ahead *ahead);
void ahead_deinit(struct ahead *ahead);
