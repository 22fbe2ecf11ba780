/*
 * Guesses which chunks of a file will be read next, and has prefetchers decode them meanwhile. It
 * decides nothing: the reader finds each chunk as it would without it, and decodes by itself
 * whatever was not guessed or did not load. So damage is handled in one place, and results never
 * differ.
 */
#pragma once

#include "reader/prefetcher.h"

#define PREFETCHER_LIMIT 4

/* A zeroed one is ready. */
struct ahead {
	struct guess {
		struct prefetcher *prefetcher;
		struct found_chunk chunk;
	} guesses[PREFETCHER_LIMIT]; /* The first `pending` are at work, in the file's order. */
	unsigned prefetcher_count, pending;
	bool lent;	   /* Whether the reader has the first. */
	kind_set kinds;	   /* What they decode. */
	uint64_t position; /* Of the first header that has not been looked at. */
	pid_t owner;	   /* The process that has the threads; 0 before they start. */
	unsigned large_chunks;

	unsigned prefetchers_forgone; /* Of PREFETCHER_LIMIT. */
	bool eager;		      /* Whatever the size of the chunks and the number of CPUs. */
};

/*
 * The prefetcher that has this chunk of events, or NULL; it is the reader's until the next call of
 * any of these. Starts others on the chunks that follow, as far as the time `until`.
 */
struct prefetcher *ahead_take(struct ahead *ahead, const struct input *input,
			      const struct found_chunk *chunk, kind_set kinds, uint64_t until);
/* Whether this is the child of a fork, in which the prefetchers must not be used. */
bool ahead_is_inherited(const struct ahead *ahead);
/* Forgets the guesses. */
void ahead_reset(struct ahead *ahead);
void ahead_deinit(struct ahead *ahead);
