/* The page's timeline: the states of the busiest threads, with stalls and marks. */
#include "analysis/latency/states.h"
#include "page/page.h"
#include "print/cell.h"
#include "query/walk.h"
#include "text/safe.h"

#define BINS 1024
#define THREAD_LIMIT 100
#define STALL_LIMIT 100
#define MARK_LIMIT 1000
#define TEXT_COLUMNS 80
#define FULL_SHARE 25 /* A bin's share of a state is a letter from a, for none, to z. */

struct track {
	uint64_t ns[TASK_GONE][BINS]; /* By state. */
};

struct tracks {
	struct page *page;
	struct map by_tid;
};

static struct tracer_error *span_add(void *arg, const struct state_span *span)
{
	struct tracks *tracks = arg;
	struct track *track = map_get(&tracks->by_tid, span->task->tid);
	uint64_t start = span->start_ns;
	for (uint32_t bin = page_bin(tracks->page, start, BINS);
	     track && bin < BINS && start < span->end_ns; bin++) {
		uint64_t end = MIN(page_bin_start(tracks->page, bin + 1, BINS), span->end_ns);
		track->ns[span->state][bin] += end - start;
		start = end;
	}
	return NULL;
}

static void shares_put(struct page *page, const char *key, const uint64_t ns[BINS])
{
	char letters[BINS + 1] = { 0 };
	uint64_t bin_ns = page->duration_ns / BINS ?: 1;
	/* Rounded up, so that a brief run still shows. */
	for (size_t bin = 0; bin < BINS; bin++)
		letters[bin] =
			(char)('a' + MIN((ns[bin] * FULL_SHARE + bin_ns - 1) / bin_ns, FULL_SHARE));
	json_put_string(&page->data, key, letters);
}

static struct tracer_error *tracks_put(struct tracks *tracks, const struct rows *threads)
{
	struct page *page = tracks->page;
	size_t count = MIN(threads->count, THREAD_LIMIT);
	scoped_free struct track *all = calloc(count + 1, sizeof(*all));
	for (size_t row = 0; row < count; row++) {
		struct map_entry *entry =
			map_insert(&tracks->by_tid, rows_get(threads, row, "tid").number);
		if (!all || !entry)
			return tracer_error_nomem();
		entry->pointer = &all[row];
	}
	TRY(input_restart(page->input));
	if (count)
		TRY(states_for_each(page->reader, span_add, tracks));

	json_put_number(&page->data, "threadCount", rows_total(threads));
	json_put_open(&page->data, "threads", "[");
	for (size_t row = 0; row < count; row++) {
		json_put_open(&page->data, NULL, "{");
		json_put_number(&page->data, "tid", rows_get(threads, row, "tid").number);
		page_put_text(page, "name", bytes_of_string(rows_get(threads, row, "Thread").text),
			      TEXT_COLUMNS);
		shares_put(page, "running", all[row].ns[TASK_RUNNING]);
		shares_put(page, "runnable", all[row].ns[TASK_RUNNABLE]);
		shares_put(page, "blocked", all[row].ns[TASK_BLOCKED]);
		text_put(&page->data, "}");
	}
	text_put(&page->data, "]");
	return NULL;
}

static void moment_put(struct page *page, uint64_t tid, uint64_t start, uint64_t duration,
		       struct bytes text)
{
	json_put_open(&page->data, NULL, "{");
	json_put_number(&page->data, "tid", tid);
	json_put_cell(&page->data, NULL, "start", CELL_ID, cell_number(start - page->from_ns));
	json_put_number(&page->data, "duration", duration);
	page_put_text(page, "text", text, TEXT_COLUMNS);
	text_put(&page->data, "}");
}

static struct tracer_error *stalls_put(struct page *page)
{
	const struct rows *rows;
	scoped(buf_deinit) struct buf text = { 0 };
	TRY(page_run_view(page, "stalls", NULL, &rows));
	json_put_open(&page->data, "stalls", "[");
	for (size_t row = 0; row < MIN(rows->count, STALL_LIMIT); row++) {
		struct cell mostly = rows_get(rows, row, "Mostly"),
			    stack = rows_get(rows, row, "stack");
		text.size = 0;
		if (!mostly.null)
			buf_printf(&text, "%s%s", mostly.text, stack.number ? ": " : "");
		if (stack.number || mostly.null)
			cell_put_text(&text, page->reader, CELL_STACK, stack,
				      TEXT_COLUMNS - text.size);
		moment_put(page, rows_get(rows, row, "tid").number,
			   rows_get(rows, row, "start_ns").number,
			   rows_get(rows, row, "duration_ns").number, buf_bytes(&text));
	}
	text_put(&page->data, "]");
	return NULL;
}

struct marks {
	struct page *page;
	uint64_t seen;
	uint64_t one_in; /* With too many, an even selection is shown. */
};

static struct tracer_error *mark_put(void *arg, const struct tracer_event *event)
{
	struct marks *marks = arg;
	if (marks->seen++ % marks->one_in == 0)
		moment_put(marks->page, event->tid, event->time, 0,
			   event_bytes(event, event->mark.text));
	return NULL;
}

static struct tracer_error *marks_put(struct page *page)
{
	uint64_t count = page->totals->counts[EVENT_mark];
	json_put_number(&page->data, "markCount", count);
	json_put_open(&page->data, "marks", "[");
	if (count) {
		TRY(input_restart(page->input));
		struct marks marks = { page, .one_in = (count + MARK_LIMIT - 1) / MARK_LIMIT };
		reader_keep_only(page->reader, 0);
		TRY(events_for_each(page->reader, KIND_BIT(EVENT_mark), mark_put, &marks));
	}
	text_put(&page->data, "]");
	return NULL;
}

static void tracks_deinit(struct tracks *tracks)
{
	map_deinit(&tracks->by_tid);
}

struct tracer_error *page_put_timeline(struct page *page)
{
	scoped(tracks_deinit) struct tracks tracks = { page };
	/* Unlike the view, the summary has the threads of a trace without a switch. */
	const struct rows *threads = summary_rows_of(page->summary, view_find("sched", NULL)->run);
	TRY(tracks_put(&tracks, threads));
	TRY(stalls_put(page));
	return marks_put(page);
}
