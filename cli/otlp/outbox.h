/* The bounded queue of profiles that wait for the endpoint, and what became of the others. */
#pragma once

#include "base/vec.h"
#include "otlp/endpoint.h"

/* Starts zeroed, but for the first two members. */
struct outbox {
	struct endpoint *endpoint;
	uint64_t limit; /* Of profiles that wait, besides one that is being posted. */

	uint64_t sent, dropped;
	char problem[sizeof((struct answer){ 0 }.problem)]; /* The last, until a post succeeds. */

	VEC(struct buf) bodies; /* Gzipped, oldest first. */
	uint64_t bytes;
	bool posting;		       /* The oldest. */
	uint64_t retry_time, delay_ns; /* After a failure. */
};

/* Drops the oldest ones if there is no room. */
struct tracer_error *outbox_add(struct outbox *outbox, struct bytes body);
void outbox_note_problem(struct outbox *outbox, const char *problem);
/* Sends until a post ends, or fd is readable. True for the latter. */
bool outbox_run(struct outbox *outbox, int fd);
/* Sends until the first failure or the deadline, and drops the rest. */
void outbox_finish(struct outbox *outbox, uint64_t deadline);
