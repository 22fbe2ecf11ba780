/*
 * Events of one kind, as the page adds them up for a selection. While there are few, each is a row.
 * With too many, time is cut into steps, and the events of a thread that have the same key and lie
 * within one step share a row. Sums over whole steps stay exact. web/page/series.js reads them.
 */
#pragma once

#include "page/page.h"

/* What tells events apart. Each series has its own meaning for the words; see types.d.ts. */
struct series_key {
	uint32_t words[5];
};

struct series_event {
	uint32_t pid, tid;
	struct series_key key;
	uint64_t end_ns, duration_ns;
	uint64_t weight;
};

/* Events that were thinned, of which the trace has only sums. They count at one instant. */
struct series_sums {
	uint32_t pid, tid;
	struct series_key key;
	uint64_t time_ns;
	uint64_t count, total_ns, max_ns;
};

struct series_row {
	uint32_t thread, key;
	uint64_t end, length; /* From the first start to the last end of its events. */
	uint64_t count, total_ns, max_ns, weight;
};

/* Starts zeroed, but for the first member. */
struct page_series {
	struct page *page;
	struct intern keys;
	VEC(struct series_row) rows;
	unsigned step_bits; /* A step has 1 << step_bits nanoseconds; 0 while no row is shared. */
	size_t row_limit;
};

#define scoped_page_series scoped(page_series_deinit) struct page_series

struct tracer_error *page_series_add(struct page_series *series, const struct series_event *event);
struct tracer_error *page_series_add_sums(struct page_series *series,
					  const struct series_sums *sums);
/* Adds it to the page as this member. */
struct tracer_error *page_series_put(struct page_series *series, const char *name);
void page_series_deinit(struct page_series *series);
