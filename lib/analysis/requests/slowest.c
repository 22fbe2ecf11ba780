/*
 * The slowest requests. One pass chooses them, the next finds their children and the threads' time
 * that was theirs, and two more weigh the samples and the waits in that time.
 */
#include "analysis/latency/stack_weights.h"
#include "analysis/latency/waits.h"
#include "analysis/requests/requests.h"
#include "analysis/requests/wording.h"
#include "base/map_owned.h"
#include "protocols/conversation.h"
#include "query/walk.h"
#include "syscall/table.h"

#define CHILD_LIMIT 1000

struct slow_request {
	struct request_span span;
	VEC(struct request_span) children;
	uint64_t child_count;
	struct scope scope;
	uint64_t scope_ns;
	struct map samples, waits; /* Weights, by stack. */
	uint64_t sample_count;
	struct wait_span longest_wait;
};

typedef VEC(struct slow_request *) request_list;

struct slowest {
	struct tracer_reader *reader;
	size_t limit;
	VEC(struct slow_request) requests;
	uint64_t threshold; /* None that is shorter can be among them. */
	struct map by_serial;
	struct map by_thread; /* Each a request_list. */
};

/* clang-format off */
static const struct column columns[] = {
	{ "duration_ns", "Took", CELL_DURATION },
	{ "start_ns", "At", CELL_TIME },
	{ "pid", NULL, CELL_ID },
	{ "tid", "TID", CELL_ID },
	{ "goroutine", NULL, CELL_ID },
	{ "running_ns", "Running", CELL_DURATION },
	{ "runnable_ns", "Runnable", CELL_DURATION },
	{ "blocked_ns", "Blocked", CELL_DURATION },
	{ "queued_ns", "Queued", CELL_DURATION },
	{ "blocked_in", NULL, CELL_TEXT },
	{ "blocked_on", NULL, CELL_TEXT },
	{ "outcome", NULL, CELL_TEXT },
	{ "status", NULL, CELL_ID },
	{ "protocol", NULL, CELL_TEXT },
	{ "role", NULL, CELL_TEXT },
	{ "name", NULL, CELL_TEXT },
	{ "peer", NULL, CELL_TEXT },
	{ NULL, "Request", CELL_TEXT },
	{ "stack", "mostly in", CELL_STACK },
	{ "child_count", NULL, CELL_COUNT },
	{ "children", "made these requests", CELL_ROWS },
	{ 0 },
};

static const struct column child_columns[] = {
	{ "duration_ns", "Took", CELL_DURATION },
	{ "start_ns", "At", CELL_TIME },
	{ "outcome", NULL, CELL_TEXT },
	{ "protocol", NULL, CELL_TEXT },
	{ "role", NULL, CELL_TEXT },
	{ "name", NULL, CELL_TEXT },
	{ "peer", NULL, CELL_TEXT },
	{ NULL, "Request", CELL_TEXT },
	{ 0 },
};
/* clang-format on */

static void slowest_deinit(struct slowest *slowest)
{
	vec_for_each(&slowest->requests, request) {
		vec_deinit(&request->children);
		scope_deinit(&request->scope);
		map_deinit(&request->samples);
		map_deinit(&request->waits);
	}
	vec_deinit(&slowest->requests);
	map_deinit(&slowest->by_serial);
	map_for_each(&slowest->by_thread, entry)
		vec_deinit((request_list *)entry->pointer);
	map_free_all(&slowest->by_thread);
}

/* For anything that starts with a struct request_span. */
static int longest_first(const void *left, const void *right)
{
	const struct request_span *a = left, *b = right;
	if (request_duration(a) != request_duration(b))
		return request_duration(a) > request_duration(b) ? -1 : 1;
	return a->serial < b->serial ? -1 : 1;
}

static void slowest_trim(struct slowest *slowest)
{
	vec_sort(&slowest->requests, longest_first);
	if (slowest->requests.count < slowest->limit)
		return;
	slowest->requests.count = slowest->limit;
	slowest->threshold = request_duration(&slowest->requests.items[slowest->limit - 1].span);
}

static struct tracer_error *request_consider(void *arg, const struct request_span *span)
{
	struct slowest *slowest = arg;
	if (request_duration(span) < slowest->threshold || span->outcome == OUTCOME_UNCERTAIN ||
	    (span->flags & REQUEST_LONG_POLL && !reader_request_glob(slowest->reader)) ||
	    !request_is_selected(slowest->reader, span))
		return NULL;
	if (!vec_push(&slowest->requests, (struct slow_request){ *span }))
		return tracer_error_nomem();
	if (slowest->requests.count >= 2 * slowest->limit)
		slowest_trim(slowest);
	return NULL;
}

static struct tracer_error *time_give(struct slowest *slowest, struct slow_request *request,
				      uint32_t tid, uint64_t from, uint64_t to)
{
	request_list *list = map_get_zeroed(&slowest->by_thread, tid, sizeof(*list));
	if (!list || (!scope_has_thread(&request->scope, tid) && !vec_push(list, request)) ||
	    !scope_add(&request->scope, tid, from, to))
		return tracer_error_nomem();
	request->scope_ns += to - MIN(from, to);
	return NULL;
}

/*
 * All that its thread did meanwhile counts, since that is what held it up if it was queued or its
 * event loop was busy. A goroutine has only the stretches in which it is known to have run.
 */
static struct tracer_error *request_choose(struct slowest *slowest, struct slow_request *request)
{
	const struct request_span *span = &request->span;
	struct map_entry *entry = map_insert(&slowest->by_serial, span->serial);
	if (!entry)
		return tracer_error_nomem();
	entry->pointer = request;
	if (span->goroutine)
		return NULL;
	bool handed_on = span->role == ROLE_SERVER && span->end_tid &&
			 span->queued_ns < request_duration(span) / 2;
	return time_give(slowest, request, handed_on ? span->end_tid : span->tid, span->start_ns,
			 span->end_ns);
}

static struct tracer_error *stretch_take(void *arg, const struct request_span *span, uint32_t tid,
					 uint64_t from, uint64_t to)
{
	struct slowest *slowest = arg;
	struct slow_request *request =
		span->goroutine ? map_get(&slowest->by_serial, span->serial) : NULL;
	return request ? time_give(slowest, request, tid, from, to) : NULL;
}

static void children_trim(struct slow_request *parent)
{
	vec_sort(&parent->children, longest_first);
	parent->children.count = MIN(parent->children.count, CHILD_LIMIT);
}

static struct tracer_error *child_take(void *arg, const struct request_span *span)
{
	struct slowest *slowest = arg;
	struct slow_request *parent =
		span->parent ? map_get(&slowest->by_serial, span->parent) : NULL;
	if (!parent)
		return NULL;
	parent->child_count++;
	if (parent->children.count == 2 * (size_t)CHILD_LIMIT)
		children_trim(parent);
	return vec_push(&parent->children, *span) ? NULL : tracer_error_nomem();
}

static struct tracer_error *sample_take(void *arg, const struct tracer_event *event)
{
	const request_list *list = map_get(&((struct slowest *)arg)->by_thread, event->tid);
	for (size_t i = 0; list && i < list->count; i++) {
		struct slow_request *request = list->items[i];
		if (!scope_has(&request->scope, event->tid, event->time))
			continue;
		request->sample_count++;
		if (!stack_weights_add(&request->samples, (uint32_t)event->sample.stack, 1))
			return tracer_error_nomem();
	}
	return NULL;
}

static struct tracer_error *wait_take(void *arg, const struct wait_span *wait)
{
	const request_list *list = map_get(&((struct slowest *)arg)->by_thread, wait->task->tid);
	for (size_t i = 0; list && i < list->count; i++) {
		struct slow_request *request = list->items[i];
		struct wait_span part = *wait, *longest = &request->longest_wait;
		if (!scope_clip(&request->scope, wait->task->tid, &part.start_ns, &part.end_ns))
			continue;
		if (part.end_ns - part.start_ns > longest->end_ns - longest->start_ns)
			*longest = part;
		if (!stack_weights_add(&request->waits, wait->stack, part.end_ns - part.start_ns))
			return tracer_error_nomem();
	}
	return NULL;
}

/* 0 if too little of its time is known to be anywhere. */
static struct tracer_error *stack_choose(const struct tracer_reader *reader,
					 struct slow_request *request, uint32_t *ret)
{
	uint64_t waited = 0;
	map_for_each(&request->waits, entry)
		waited += entry->value;
	/* The samples stand for the rest of the time. */
	uint64_t rest = request->scope_ns - MIN(waited, request->scope_ns);
	map_for_each(&request->samples, entry)
		if (!stack_weights_add(&request->waits, (uint32_t)entry->key,
				       rest / request->sample_count * entry->value))
			return tracer_error_nomem();
	if ((request->sample_count ? request->scope_ns : waited) <
	    request_duration(&request->span) / 4)
		return NULL;
	return stack_weights_dominant(&request->waits, reader, ret);
}

static const char *outcome_name(const struct request_span *span)
{
	static const char *const names[] = { "answered", "failed", "aborted", "uncertain" };
	return span->unanswered ? "unanswered" : names[span->outcome];
}

static const char *string_or_null(const struct tracer_reader *reader, uint32_t id)
{
	return id ? reader_string(reader, id) : NULL;
}

static const char *span_label(struct buf *label, const struct tracer_reader *reader,
			      const struct request_span *span)
{
	label_put(label, span->protocol, span->role, reader_string(reader, span->name),
		  string_or_null(reader, span->peer));
	if (span->unanswered || span->outcome != OUTCOME_ANSWERED)
		buf_printf(label, " (%s)", outcome_name(span));
	return (const char *)label->data;
}

static void child_add_row(const struct tracer_reader *reader, const struct request_span *span,
			  struct rows *rows)
{
	scoped(buf_deinit) struct buf label = { 0 };
	rows_add(rows, cell_number(request_duration(span)), cell_number(span->start_ns),
		 cell_text(outcome_name(span)), cell_text(protocol_name(span->protocol)),
		 cell_text(request_role_name(span->role)),
		 cell_text(reader_string(reader, span->name)),
		 cell_text(string_or_null(reader, span->peer)),
		 cell_text(span_label(&label, reader, span)));
}

static struct tracer_error *request_add_row(const struct tracer_reader *reader,
					    struct slow_request *request, struct rows *rows)
{
	const struct request_span *span = &request->span;
	uint32_t stack = 0;
	TRY(stack_choose(reader, request, &stack));
	size_t first_child = rows->inner->count;
	children_trim(request);
	vec_for_each(&request->children, child)
		child_add_row(reader, child, rows->inner);
	const struct wait_span *wait = &request->longest_wait;
	bool split = source_was_recorded(reader, "sched");
	bool waits = wait->syscall && wait->end_ns - wait->start_ns > span->blocked_ns / 4;
	char buffer[SYSCALL_NAME_SIZE];
	scoped(buf_deinit) struct buf label = { 0 };
	rows_add(rows, cell_number(request_duration(span)), cell_number(span->start_ns),
		 cell_number(span->pid), cell_number(span->tid),
		 cell_number_if(span->goroutine, span->goroutine),
		 cell_number_if(split, span->running_ns), cell_number_if(split, span->runnable_ns),
		 cell_number_if(split, span->blocked_ns), cell_number(span->queued_ns),
		 cell_text(waits ? syscall_name(wait->syscall - 1, buffer) : NULL),
		 cell_text(waits ? string_or_null(reader, wait->polled_file ?: wait->file) : NULL),
		 cell_text(outcome_name(span)), cell_number_if(span->status, span->status),
		 cell_text(protocol_name(span->protocol)), cell_text(request_role_name(span->role)),
		 cell_text(reader_string(reader, span->name)),
		 cell_text(string_or_null(reader, span->peer)),
		 cell_text(span_label(&label, reader, span)), cell_number(stack),
		 cell_number(request->child_count),
		 cell_rows(first_child, rows->inner->count - first_child));
	return NULL;
}

static struct tracer_error *slowest_explain(struct slowest *slowest)
{
	struct tracer_reader *reader = slowest->reader;
	vec_for_each(&slowest->requests, request)
		TRY(request_choose(slowest, request));
	TRY(reader_rewind(reader));
	TRY(requests_walk(reader, &(struct request_receiver){ slowest, child_take, stretch_take }));
	vec_for_each(&slowest->requests, request)
		scope_settle(&request->scope);
	TRY(reader_rewind(reader));
	reader_keep_only(reader, KEEP_IDS);
	TRY(events_for_each_unfiltered(reader, KIND_BIT(EVENT_sample), sample_take, slowest));
	TRY(reader_rewind(reader));
	return waits_walk(reader, &(struct wait_receiver){ slowest, wait_take });
}

struct tracer_error *requests_slowest(struct tracer_reader *reader, size_t count, struct rows *rows)
{
	scoped(slowest_deinit) struct slowest slowest = { reader, count };
	scoped_request_tracker tracker = { { &slowest, request_consider } };
	rows_init(rows, columns);
	if (!(rows->inner = calloc(1, sizeof(*rows->inner))))
		return tracer_error_nomem();
	rows_init(rows->inner, child_columns);
	TRY(request_tracker_walk(&tracker, reader));
	slowest_trim(&slowest);
	TRY(slowest_explain(&slowest));
	vec_for_each(&slowest.requests, request)
		TRY(request_add_row(reader, request, rows));
	unfollowed_tell(tracker.unfollowed, rows);
	return rows_error(rows);
}
