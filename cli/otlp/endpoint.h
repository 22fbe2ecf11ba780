/* Posts profiles to an OTLP/HTTP endpoint, one at a time and without blocking. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct endpoint;

/*
 * Checks the URL and the environment's settings, with EINVAL, and loads libcurl. It connects to
 * nothing yet, and the endpoint may be used after a fork.
 */
struct tracer_error *endpoint_create(const char *url, struct endpoint **ret);
void endpoint_destroy(struct endpoint *endpoint);

enum verdict {
	VERDICT_PENDING,
	VERDICT_ACCEPTED,
	VERDICT_RETRY, /* It may be accepted later. */
	VERDICT_REFUSED,
};

struct answer {
	enum verdict verdict;
	uint64_t retry_after_ns; /* If the endpoint asked for a pause. */
	char problem[200];
};

/* The body is gzipped, and must last until the verdict. */
void endpoint_post(struct endpoint *endpoint, struct bytes body);
/* Goes on with the post until it ends, fd is readable, or a fraction of a second has passed. */
struct answer endpoint_advance(struct endpoint *endpoint, int fd);
