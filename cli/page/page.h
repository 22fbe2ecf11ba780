/*
 * `report --html` and `diff --html`: one file that needs nothing else. Each part adds members to
 * the JSON object that web/page/types.d.ts describes.
 */
#pragma once

#include "analysis/cpu/call_tree.h"
#include "print/json.h"
#include "views/passes.h"
#include "views/summary.h"

#define PAGE_TABLE_ROWS 1000

struct page {
	struct input *input;
	struct tracer_reader *reader;
	struct call_tree tree; /* Of every stack that any part refers to. */
	uint64_t from_ns, duration_ns;
	const struct summary *summary;
	const struct totals *totals;
	struct map view_rows; /* By view, of those that have been run. */
	struct map threads;   /* The ids from page_thread(), by pid << 32 | tid. */
	struct intern texts;
	struct buf data;
};

#define scoped_page scoped(page_deinit) struct page

struct tracer_error *page_write(struct input *input, const char *path);

/* For a page with other parts: they go between these two. */
void page_begin(struct page *page, const char *title);
struct tracer_error *page_finish(struct page *page, FILE *out);
void page_deinit(struct page *page);

/* Adds text as people are to see it, cut to so many columns. */
void page_put_text(struct page *page, const char *key, struct bytes text, size_t columns);
/* Adds bytes, deflated and in base 64. */
void page_put_packed(struct page *page, const char *key, const struct buf *bytes);
/* The index of a text among the page's. 0, the empty one, is also for NULL. */
uint32_t page_text(struct page *page, const char *text);
/* The node of a stack in the page's tree; 0 for none. */
uint32_t page_stack(struct page *page, uint32_t stack);
/* 1 + the index of a thread among the page's; 0 when memory runs out. */
uint32_t page_thread(struct page *page, uint32_t pid, uint32_t tid);
/* A time as the page has it: from the start of the recording, as for --from. */
uint64_t page_time(const struct page *page, uint64_t time);
/* Which of `bins` equal parts of the range holds this time. */
uint32_t page_bin(const struct page *page, uint64_t time, uint32_t bins);
/* A view's rows, which the page owns. There are none if the trace has nothing for it. */
struct tracer_error *page_run_view(struct page *page, const char *name, const char *by,
				   const struct rows **ret);
/* Runs the plain views that the summary has not, on other CPUs, while own_work gets the page. */
struct tracer_error *page_run_views_beside(struct page *page, own_work_fn *own_work);

/* Adds an element with the first rows. keys are the columns to show, or NULL for all. */
void page_put_table(struct page *page, const char *title, const struct rows *rows, size_t limit,
		    const char *const *keys);
void page_put_summary(struct page *page, const struct summary *summary);
struct tracer_error *page_put_tables(struct page *page);
struct tracer_error *page_put_flames(struct page *page);
struct tracer_error *page_put_timeline(struct page *page);
struct tracer_error *page_put_requests(struct page *page);
struct tracer_error *page_put_memory(struct page *page);
/* These come after the parts that refer to threads, stacks and texts. */
struct tracer_error *page_put_threads(struct page *page);
struct tracer_error *page_put_names(struct page *page);
