/* The flight recorder (--ring), as other modules of the writer see it. */
#pragma once

#include "writer/writer.h"

/* Runs on the ring's own thread, and owns err. */
typedef void ring_done_fn(struct writer *writer, void *arg, uint64_t bytes,
			  struct tracer_error *err);

/*
 * Writes everything up to now to a duplicate of fd, as a finished trace, while the recording goes
 * on. done may be NULL. False if the recording has no ring, or too many snapshots are under way.
 */
bool ring_snapshot(struct writer *writer, int fd, ring_done_fn *done, void *arg);
/* The same for the segments from that time to the writer's, without asking the feeders. */
bool ring_snapshot_since(struct writer *writer, uint64_t since, int fd, ring_done_fn *done,
			 void *arg);

/* A module that holds data back until a snapshot asks. Called whether or not it is active. */
struct ring_feeder {
	void (*request)(struct writer *writer);
	/* Asked each round, for two seconds at most. */
	bool (*ready)(struct writer *writer);
};

REGISTRY_DECLARE(ring_feeders, struct ring_feeder);
