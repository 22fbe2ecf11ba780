/* The newest segments of a trace, in memory. */
#pragma once

#include "writer/services/attachments.h"

struct stored_segment;

/* Belongs to one thread at a time. An image of it may go to another. */
struct ring_store {
	uint64_t limit, size;
	VEC(struct stored_segment *) segments; /* Oldest first; the last is still growing. */
};

/* What the store held at one moment. It shares the closed segments, and must not outlive it. */
struct ring_image {
	VEC(struct stored_segment *) segments;
	struct attachment_list attachments; /* The caller's to take. */
};

/* Takes a chunk of a segment, and evicts whole segments to stay within the limit. */
struct tracer_error *ring_store_add(struct ring_store *store, const struct chunk *chunk);
/* When the oldest segment begins. There must be one. */
uint64_t ring_store_start_time(const struct ring_store *store);
void ring_store_deinit(struct ring_store *store);

/*
 * Leaves out the segments that end before `since`. image starts zeroed, and needs
 * ring_image_deinit() even after a failure.
 */
struct tracer_error *ring_image_take(struct ring_image *image, const struct ring_store *store,
				     uint64_t since);
/* Writes a finished trace, letting go of each segment as it goes. Gives the trace's size. */
struct tracer_error *ring_image_write(struct ring_image *image, int fd, uint64_t *ret);
void ring_image_deinit(struct ring_image *image);
