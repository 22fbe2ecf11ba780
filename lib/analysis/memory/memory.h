/* Which data is read and written, from samples or from an exact trace. */
#pragma once

#include "analysis/memory/memory_walk.h"
#include "query/rows.h"

struct tracer_error *memory_for_each(struct tracer_reader *reader, memory_access_fn *fn, void *arg);

enum memory_grouping {
	MEMORY_BY_DATA,
	MEMORY_BY_FUNCTION,
	MEMORY_BY_LEVEL,
};

/* The most accessed first. By data, every allocation site has a row, touched or not. */
struct tracer_error *memory_by_name(struct tracer_reader *reader, enum memory_grouping grouping,
				    struct rows *rows);
struct tracer_error *memory_by_page(struct tracer_reader *reader, struct rows *rows);
/* Lines that several threads write come first. */
struct tracer_error *memory_by_cacheline(struct tracer_reader *reader, struct rows *rows);
/* The working set: the pages touched in each of at most `points` equal parts of the range. */
struct tracer_error *memory_by_time(struct tracer_reader *reader, size_t points, struct rows *rows);

/* Says beside the rows what their counts are counts of. */
void memory_explain(const struct memory_walk *walk, struct rows *rows);
