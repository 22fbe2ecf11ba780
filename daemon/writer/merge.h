/*
 * Puts records in time order. Each ring's are nearly in order already, so they are left where they
 * are, cut into runs whose times never fall, and merged. Equal times keep their order of arrival.
 */
#pragma once

#include "base/vec.h"
#include "shared/queue.h"

struct block;

struct run {
	uint64_t time; /* Of the next record. */
	uint64_t arrival;
	const unsigned char *next, *end;
	const unsigned char *fetched; /* A record ahead that is on its way into the cache. */
	uint64_t end_position;	      /* In the queue, if block is NULL. */
	struct block *block;
};

/* A zeroed one is empty. */
struct merge {
	/* Optional. Sees each mapping record as it is scanned, ahead of its turn. */
	void (*preview)(void *arg, const struct record *record);
	void *preview_arg;
	VEC(struct run) heap;
	uint64_t arrivals;
	uint64_t scanned; /* The queue's position up to which records are in runs. */
	uint64_t turn;	  /* Where the queue last turned back to its start. */
	struct run open;  /* Of pushed records; it may still grow. */
	uint64_t open_time;
	struct block *filling, *blocks;
	uint64_t time; /* The latest of the records passed on. */
	/* Records that were older than that when their turn came, and by how much at most. */
	uint64_t late_count, late_by;
	bool failed;
};

/* Takes in what the collector has published up to head. */
void merge_scan(struct merge *merge, const struct queue *queue, uint64_t head);
/* How many bytes of what it has taken in lie after that position. */
uint64_t merge_backlog(const struct merge *merge, uint64_t tail);
void merge_push(struct merge *merge, const struct record *record);
/* Calls fn for each record up to the time, in order. fn may push. */
void merge_until(struct merge *merge, uint64_t time,
		 void (*fn)(void *arg, const struct record *record), void *arg);
/* Frees the records that fn has had, and returns the queue's position before which none waits. */
uint64_t merge_release(struct merge *merge);
void merge_deinit(struct merge *merge);
