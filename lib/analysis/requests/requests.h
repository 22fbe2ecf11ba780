/* The rows of `report requests`. */
#pragma once

#include "analysis/requests/tracker.h"
#include "query/rows.h"

#define SLOWEST_LIMIT 10000

/* A row for each name and role, and for a client's each peer; the most time first. */
struct tracer_error *requests_analyse(struct tracer_reader *reader, struct rows *rows);
/* A row for each of the slowest, with its stack and the requests that it made. Rewinds. */
struct tracer_error *requests_slowest(struct tracer_reader *reader, size_t count,
				      struct rows *rows);
