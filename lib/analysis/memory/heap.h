/* Who allocates, and who leaks. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

/* A row for each stack, the likeliest leaks first. wrappers: globs, then NULL; or NULL. */
struct tracer_error *heap_by_stack(struct tracer_reader *reader, const char *const *wrappers,
				   struct rows *rows);
/* The most that was live in each of at most `points` equal parts of the range. */
struct tracer_error *heap_by_time(struct tracer_reader *reader, size_t points, struct rows *rows);
