/* The page's requests: all as a series, and the slowest with their stacks and children. */
#include "analysis/requests/requests.h"

#include "analysis/requests/wording.h"
#include "page/series.h"
#include "query/walk.h"
#include "text/safe.h"

#define DETAILED_LIMIT 100
#define CHILD_LIMIT 50

enum request_mark {
	REQUEST_IS_ERROR = 1,
	REQUEST_IS_UNTIMED = 2,
	REQUEST_IS_UNANSWERED = 4,
	REQUEST_IS_LONG_POLL = 8,
	REQUEST_IS_CLIENT = 16,
};

struct requests {
	struct page_series series;
	struct request_tracker tracker;
	struct buf label;
	uint64_t now_ns;
};

static void requests_deinit(struct requests *requests)
{
	page_series_deinit(&requests->series);
	request_tracker_deinit(&requests->tracker);
	buf_deinit(&requests->label);
}

static uint32_t request_marks(const struct request_span *span)
{
	return (request_is_error(span) ? REQUEST_IS_ERROR : 0) |
	       (span->outcome == OUTCOME_UNCERTAIN ? REQUEST_IS_UNTIMED : 0) |
	       (span->unanswered ? REQUEST_IS_UNANSWERED : 0) |
	       (span->flags & REQUEST_LONG_POLL ? REQUEST_IS_LONG_POLL : 0) |
	       (span->role == ROLE_CLIENT ? REQUEST_IS_CLIENT : 0);
}

static struct tracer_error *request_add(void *arg, const struct request_span *span)
{
	struct requests *requests = arg;
	struct page *page = requests->series.page;
	if (!request_is_selected(page->reader, span))
		return NULL;
	bool has_peer = span->role == ROLE_CLIENT && span->peer;
	requests->label.size = 0;
	label_put(&requests->label, span->protocol, span->role,
		  reader_string(page->reader, span->name),
		  has_peer ? reader_string(page->reader, span->peer) : NULL);
	struct series_event request = {
		.pid = span->pid,
		.tid = span->tid,
		.key = { { page_text(page, text_string(&requests->label)), request_marks(span) } },
		.end_ns = span->end_ns,
		.duration_ns = request_duration(span),
		/* A report counts it only if its range also has the event that told of its end. */
		.weight = requests->now_ns - MIN(span->end_ns, requests->now_ns),
	};
	return page_series_add(&requests->series, &request);
}

static struct tracer_error *event_apply(void *arg, const struct tracer_event *event)
{
	struct requests *requests = arg;
	requests->now_ns = event->time;
	return request_tracker_apply(&requests->tracker, requests->series.page->reader, event);
}

static struct tracer_error *all_put(struct page *page)
{
	scoped(requests_deinit) struct requests requests = { { page } };
	requests.tracker.receiver = (struct request_receiver){ &requests, request_add };
	TRY(input_restart(page->input));
	reader_keep_only(page->reader, KEEP_IDS | KEEP_STATES);
	TRY(events_for_each_unfiltered(page->reader, REQUEST_TRACKER_KINDS, event_apply,
				       &requests));
	TRY(request_tracker_finish(&requests.tracker, reader_to_ns(page->reader)));
	return page_series_put(&requests.series, "requests");
}

static void detail_put(struct page *page, const struct rows *rows, size_t row)
{
	static const char *const numbers[] = { "tid",	      "duration_ns", "running_ns",
					       "runnable_ns", "blocked_ns",  "queued_ns",
					       "child_count" };
	struct buf *out = &page->data;
	json_put_open(out, NULL, "{");
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		json_put_cell(out, NULL, numbers[i], CELL_COUNT, rows_get(rows, row, numbers[i]));
	uint64_t end =
		rows_get(rows, row, "start_ns").number + rows_get(rows, row, "duration_ns").number;
	json_put_number(out, "end", page_time(page, end));
	json_put_number(out, "stack",
			page_stack(page, (uint32_t)rows_get(rows, row, "stack").number));
	struct rows children = rows_inner(rows, rows_get(rows, row, "children"));
	json_put_open(out, "children", "[");
	for (size_t child = 0; child < MIN(children.count, CHILD_LIMIT); child++) {
		json_put_open(out, NULL, "[");
		json_put_number(out, NULL,
				page_text(page, rows_get(&children, child, "Request").text));
		json_put_number(out, NULL,
				page_time(page, rows_get(&children, child, "start_ns").number));
		json_put_number(out, NULL, rows_get(&children, child, "duration_ns").number);
		text_put(out, "]");
	}
	text_put(out, "]}");
}

struct tracer_error *page_put_requests(struct page *page)
{
	if (!(page->totals->kinds & (KIND_BIT(EVENT_request_start) | KIND_BIT(EVENT_request_end))))
		return NULL;
	TRY(all_put(page));
	scoped_rows rows = { 0 };
	TRY(input_restart(page->input));
	TRY(requests_slowest(page->reader, DETAILED_LIMIT, &rows));
	json_put_open(&page->data, "slowest", "[");
	for (size_t row = 0; row < rows.count; row++)
		detail_put(page, &rows, row);
	text_put(&page->data, "]");
	return NULL;
}
