/*
 * `report --html`: one file that needs nothing else. Each part adds a member to the JSON object
 * that web/page/types.d.ts describes, and keeps to a budget, so that the page stays under 10 MB
 * whatever the trace.
 */
#pragma once

#include "print/json.h"
#include "views/summary.h"

#define PAGE_TABLE_ROWS 1000

struct page {
	struct input *input;
	struct tracer_reader *reader;
	uint64_t from_ns, duration_ns;
	const struct summary *summary;
	const struct totals *totals;
	struct map view_rows; /* By view, of those that have been run. */
	struct buf data;
};

struct tracer_error *page_write(struct input *input, const char *path);

/* Adds text as people are to see it, cut to so many columns. */
void page_put_text(struct page *page, const char *key, struct bytes text, size_t columns);
/* Which of `bins` equal parts of the range holds this time. */
uint32_t page_bin(const struct page *page, uint64_t time, uint32_t bins);
/* When that part starts; for bin == bins, when the range ends. */
uint64_t page_bin_start(const struct page *page, uint32_t bin, uint32_t bins);
/* A view's rows, which the page owns. There are none if the trace has nothing for it. */
struct tracer_error *page_run_view(struct page *page, const char *name, const char *by,
				   const struct rows **ret);

void page_put_summary(struct page *page, const struct summary *summary);
struct tracer_error *page_put_tables(struct page *page);
struct tracer_error *page_put_flames(struct page *page);
struct tracer_error *page_put_timeline(struct page *page);
struct tracer_error *page_put_memory(struct page *page);
