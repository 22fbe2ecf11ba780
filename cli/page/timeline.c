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
/* In the keys of states and syscalls: whether the row is of thinned events. */
#define THINNED_WORD 2

enum page_state {
	PAGE_RUNNING,
	PAGE_RUNNABLE,
	PAGE_BLOCKED
};

static struct tracer_error *state_add(void *series, const struct state_span *span)
{
	enum page_state state = span->state == TASK_RUNNING    ? PAGE_RUNNING
				: span->state == TASK_RUNNABLE ? PAGE_RUNNABLE
							       : PAGE_BLOCKED;
	struct series_event event = { span->task->pid,
				      span->task->tid,
				      { { state } },
				      span->end_ns,
				      span->end_ns - span->start_ns };
	return page_series_add(series, &event);
}

static struct tracer_error *thinned_states_add(void *series, const struct tracer_event *event)
{
	const uint64_t times[] = {
		[PAGE_RUNNING] = event->thinned_switches.running_ns,
		[PAGE_RUNNABLE] = event->thinned_switches.runnable_ns,
		[PAGE_BLOCKED] = event->thinned_switches.blocked_ns,
	};
	for (uint32_t state = 0; state < ARRAY_SIZE(times); state++) {
		struct series_sums sums = {
			.pid = event->pid,
			.tid = event->tid,
			.key = { { state, [THINNED_WORD] = true } },
			.time_ns = event->time,
			.count = 1,
			.total_ns = times[state],
		};
		if (sums.total_ns)
			TRY(page_series_add_sums(series, &sums));
	}
	return NULL;
}

static struct tracer_error *states_put(struct page *page)
{
	scoped_page_series series = { page };
	TRY(input_restart(page->input));
	TRY(states_for_each(page->reader, state_add, &series));
	if (page->totals->kinds & KIND_BIT(EVENT_thinned_switches)) {
		TRY(input_restart(page->input));
		TRY(events_for_each(page->reader, KIND_BIT(EVENT_thinned_switches),
				    thinned_states_add, &series));
	}
	return page_series_put(&series, "states");
}

static uint32_t syscall_text(struct page *page, uint64_t nr)
{
	char buffer[SYSCALL_NAME_SIZE];
	return page_text(page, syscall_name((uint32_t)nr, buffer));
}

static struct tracer_error *thinned_syscalls_add(struct page_series *series,
						 const struct tracer_event *event)
{
	const struct event_thinned_syscalls *calls = &event->thinned_syscalls;
	uint32_t name = syscall_text(series->page, calls->nr);
	struct series_sums sums = {
		.pid = event->pid,
		.tid = event->tid,
		.key = { { name, calls->error != 0, [THINNED_WORD] = true } },
		.time_ns = event->time,
		.count = calls->calls,
		.total_ns = calls->duration_ns,
		.max_ns = calls->max_ns,
	};
	return page_series_add_sums(series, &sums);
}

static struct tracer_error *syscall_add(void *arg, const struct tracer_event *event)
{
	struct page_series *series = arg;
	if (event->kind == EVENT_thinned_syscalls)
		return thinned_syscalls_add(series, event);
	const struct event_syscall *call = &event->syscall;
	uint32_t name = syscall_text(series->page, call->nr);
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

static struct tracer_error *events_put(struct page *page, const char *name, kind_set kinds,
				       unsigned keeps, event_fn *add)
{
	if (!(page->totals->kinds & kinds))
		return NULL;
	scoped_page_series series = { page };
	TRY(input_restart(page->input));
	reader_keep_only(page->reader, keeps);
	TRY(events_for_each(page->reader, kinds, add, &series));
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
	TRY(events_put(page, "syscalls", KIND_BIT(EVENT_syscall) | KIND_BIT(EVENT_thinned_syscalls),
		       0, syscall_add));
	TRY(events_put(page, "calls", KIND_BIT(EVENT_call_end), KEEP_IDS, call_add));
	TRY(stalls_put(page));
	return marks_put(page);
}
