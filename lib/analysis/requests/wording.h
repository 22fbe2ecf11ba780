/* How the views of requests put things. */
#pragma once

#include "base/buf.h"
#include "query/rows.h"
#include "wire/events/request.h"

/* Appends "http: GET /" for a server's, and "redis to 10.0.0.7:6379: GET" for a client's. */
void label_put(struct buf *out, uint32_t protocol, uint32_t role, const char *name,
	       const char *peer);
/* Appends the largest of running, runnable, blocked and queued, as in " 93% fsync". */
void split_put(struct buf *out, const uint64_t parts[4], const char *blocked_in);
/* Adds what could not be followed, as facts and notes. */
void unfollowed_tell(const uint64_t counts[UNFOLLOWED_REASON_COUNT], struct rows *rows);
