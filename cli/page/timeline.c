/* The page's timeline: threads' states, syscalls and calls, with stalls and marks. */
#include "analysis/latency/states.h"
#include "page/series.h"
#include "print/cell.h"
#include "query/walk.h"
#include "syscall/table.h"
#include "text/safe.h"

#define STALL_LIMIT 1000
#define MARK_LIMIT 1000
#define TEXT_COLUMNS 80

static struct tracer_error *state_add(void *series, const struct state_span *span)
{
	uint32_t state = span->state == TASK_RUNNING ? 0 : span->state == TASK_RUNNABLE ? 1 : 2;
	struct series_event event = { span->task->pid,
				      span->task->tid,
				      { { state } },
				      span->end_ns,
				      span->end_ns - span->start_ns };
	return page_series_add(series, &event);
}

static struct tracer_error *states_put(struct page *page)
{
	scoped_page_series series = { page };
	TRY(input_restart(page->input));
	TRY(states_for_each(page->reader, state_add, &series));
	return page_series_put(&series, "states");
}

static struct tracer_error *syscall_add(void *arg, const struct tracer_event *event)
{
	struct page_series *series = arg;
	const struct event_syscall *call = &event->syscall;
	char buffer[SYSCALL_NAME_SIZE];
	uint32_t name = page_text(series->page, syscall_name((uint32_t)call->nr, buffer));
	bool failed = !(call->flags & (SYSCALL_UNFINISHED | SYSCALL_NO_RETURN)) &&
		      syscall_failed(call->ret);
	return page_series_add(series, &(struct series_event){ event->pid,
							       event->tid,
							       { { name, failed } },
							       event->time,
							       call->duration_ns });
}

static struct tracer_error *call_add(void *arg, const struct tracer_event *event)
{
	struct page_series *series = arg;
	const struct event_call_end *call = &event->call_end;
	/* Of the others, the event comes some time after the call has ended. */
	if (call->how > CALL_JUMPED)
		return NULL;
	const char *name = reader_string(series->page->reader, (uint32_t)call->function);
	struct series_key key = { { page_text(series->page, name), (uint32_t)call->depth } };
	return page_series_add(series, &(struct series_event){ event->pid, event->tid, key,
							       event->time, call->duration_ns });
}

static struct tracer_error *events_put(struct page *page, const char *name, uint32_t kind,
				       unsigned keeps, event_fn *add)
{
	if (!page->totals->counts[kind])
		return NULL;
	scoped_page_series series = { page };
	TRY(input_restart(page->input));
	reader_keep_only(page->reader, keeps);
	TRY(events_for_each(page->reader, KIND_BIT(kind), add, &series));
	return page_series_put(&series, name);
}

static void moment_put(struct page *page, uint64_t tid, uint64_t start, uint64_t duration,
		       struct bytes text)
{
	json_put_open(&page->data, NULL, "{");
	json_put_number(&page->data, "tid", tid);
	json_put_number(&page->data, "start", page_time(page, start));
	json_put_number(&page->data, "duration", duration);
	page_put_text(page, "text", text, TEXT_COLUMNS);
	text_put(&page->data, "}");
}

static struct tracer_error *stalls_put(struct page *page)
{
	const struct rows *rows;
	scoped(buf_deinit) struct buf text = { 0 };
	TRY(page_run_view(page, "stalls", NULL, &rows));
	json_put_number(&page->data, "stallCount", rows_total(rows));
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

struct tracer_error *page_put_timeline(struct page *page)
{
	TRY(states_put(page));
	TRY(events_put(page, "syscalls", EVENT_syscall, 0, syscall_add));
	TRY(events_put(page, "calls", EVENT_call_end, KEEP_IDS, call_add));
	TRY(stalls_put(page));
	return marks_put(page);
}
