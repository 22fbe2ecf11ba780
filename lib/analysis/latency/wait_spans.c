/* Joins a wait's three parts: the switch that began it, its wake-up, and its stack. */
#include "analysis/latency/waits.h"

#define RECENT_WAITS 4
#define PROBE_DEPTH_LIMIT 6

struct past_wait {
	uint64_t start, end;
	struct wait_party cause;
};

struct sleeper {
	const struct task *task;
	bool blocked;
	uint64_t since;
	uint32_t syscall;
	struct event_wait ongoing; /* one_in is 0 until the wait in progress has been described. */
	/* A stack is taken as the syscall returns, after every wait inside it. */
	VEC(struct wait_span) unexplained;
	struct past_wait recent[RECENT_WAITS];
	uint32_t recent_count;
};

struct walk {
	struct tracer_reader *reader;
	uint64_t from, to;
	VEC(struct sleeper) sleepers; /* By task index. */
	struct map
		tasks; /* By tid. Unlike the model's, it keeps a thread that wakes as it exits. */
	wait_span_fn *fn;
	void *arg;
};

static void walk_deinit(struct walk *walk)
{
	vec_for_each(&walk->sleepers, sleeper)
		vec_deinit(&sleeper->unexplained);
	vec_deinit(&walk->sleepers);
	map_deinit(&walk->tasks);
}

uint32_t stack_without_probe(const struct tracer_reader *reader, uint32_t stack)
{
	uint32_t kept = stack;
	for (int depth = 0; stack && depth < PROBE_DEPTH_LIMIT; depth++) {
		struct stack_node node = reader_stack(reader, stack);
		const struct frame *frame = reader_frame(reader, node.frame);
		const char *name = reader_function(reader, frame, frame->name_count - 1);
		if (!(frame->flags & FRAME_KERNEL))
			break;
		stack = node.callers;
		if (strstr(name, "bpf_trace_") ||
		    !strncmp(name, "__traceiter_", strlen("__traceiter_")))
			kept = stack;
	}
	return kept;
}

static void span_place(const struct walk *walk, struct wait_span *span,
		       const struct event_wait *place)
{
	span->stack = stack_without_probe(walk->reader, (uint32_t)place->stack);
	span->syscall = (uint32_t)place->syscall;
	span->file = (uint32_t)place->file;
	span->futex = place->futex;
	span->futex_symbol = (uint32_t)place->futex_symbol;
}

/* place is NULL if the stack never came. */
static struct tracer_error *sleeper_explain(struct walk *walk, struct sleeper *sleeper,
					    const struct event_wait *place)
{
	vec_for_each(&sleeper->unexplained, span) {
		if (place)
			span_place(walk, span, place);
		TRY(walk->fn(walk->arg, span));
	}
	sleeper->unexplained.count = 0;
	return NULL;
}

/*
 * A waker that was itself asleep for more of this wait than it has been awake since only passed
 * the wake-up on. A timer or an interrupt is never a cause: the thread that waited for it is.
 */
static struct wait_party cause_find(const struct walk *walk, const struct task *waker,
				    const struct wait_span *span)
{
	if (!waker)
		return span->waker;
	const struct sleeper *sleeper = &walk->sleepers.items[waker->index];
	const struct past_wait *longest = NULL;
	uint64_t overlap = 0;
	for (size_t i = 0; i < RECENT_WAITS; i++) {
		const struct past_wait *past = &sleeper->recent[i];
		if (past->end > MAX(past->start, span->start_ns) + overlap) {
			overlap = past->end - MAX(past->start, span->start_ns);
			longest = past;
		}
	}
	bool passed_on = longest && overlap > span->end_ns - longest->end && longest->cause.tid &&
			 longest->cause.tid != span->task->tid;
	return passed_on ? longest->cause : span->waker;
}

static void span_wake(const struct walk *walk, struct wait_span *span,
		      const struct tracer_event *event)
{
	const struct event_wakeup *wakeup = &event->wakeup;
	span->ender = wakeup->waker == WAKER_TASK    ? ENDER_TASK
		      : wakeup->waker == WAKER_OTHER ? ENDER_OTHER
						     : ENDER_INTERRUPT;
	span->interrupt =
		wakeup->interrupt <= INTERRUPT_DEVICE ? wakeup->interrupt : INTERRUPT_OTHER;
	bytes_to_string(event_bytes(event, wakeup->waker_comm), span->waker_comm, COMM_SIZE);
	if (span->ender != ENDER_TASK)
		return;
	span->waker.tid = (uint32_t)wakeup->waker_tid;
	span->waker.stack = stack_without_probe(walk->reader, (uint32_t)wakeup->stack);
	const struct task *waker = map_get(&walk->tasks, span->waker.tid);
	if (waker)
		memcpy(span->waker_comm, waker->comm, COMM_SIZE);
	span->cause = cause_find(walk, waker, span);
}

/* Cuts the span to the window. False if nothing of it is left. */
static bool span_clip(const struct walk *walk, struct wait_span *span)
{
	uint64_t length = span->end_ns - span->start_ns;
	span->start_ns = MAX(span->start_ns, walk->from);
	span->end_ns = MIN(span->end_ns, walk->to);
	if (span->end_ns <= span->start_ns)
		return false;
	span->sampled = span->weight_ns != length;
	span->weight_ns = (uint64_t)((unsigned __int128)span->weight_ns *
				     (span->end_ns - span->start_ns) / length);
	return true;
}

/* event is NULL at the end of the trace. */
static struct tracer_error *sleeper_wake(struct walk *walk, struct sleeper *sleeper,
					 const struct tracer_event *event)
{
	struct wait_span span = {
		.task = sleeper->task,
		.start_ns = sleeper->since,
		.end_ns = MAX(sleeper->since, event ? event->time : walk->to),
		.syscall = sleeper->syscall,
		.ender = event ? ENDER_UNKNOWN : ENDER_NOBODY,
	};
	uint64_t length = span.end_ns - span.start_ns, period = 0;
	sleeper->blocked = false;
	if (event && event->kind == EVENT_wakeup) {
		span_wake(walk, &span, event);
		period = event->wakeup.period_ns;
	}
	sleeper->recent[sleeper->recent_count++ % RECENT_WAITS] =
		(struct past_wait){ span.start_ns, span.end_ns, span.cause };

	if (sleeper->ongoing.one_in) {
		span_place(walk, &span, &sleeper->ongoing);
		span.weight_ns = length * sleeper->ongoing.one_in;
		span.owner_tid = event ? 0 : (uint32_t)sleeper->ongoing.owner_tid;
	} else if (period) {
		span.weight_ns = MAX(length, period);
	}
	if (!span_clip(walk, &span) || !reader_selects_task(walk->reader, span.task) ||
	    !reader_selects_cpu(walk->reader, span.task->cpu))
		return NULL;
	if (period && !sleeper->ongoing.one_in)
		return vec_push(&sleeper->unexplained, span) ? NULL : tracer_error_nomem();
	return walk->fn(walk->arg, &span);
}

static struct tracer_error *sleeper_describe(struct walk *walk, struct sleeper *sleeper,
					     const struct event_wait *place)
{
	if (!(place->flags & WAIT_ONGOING))
		return sleeper_explain(walk, sleeper, place);
	if (!sleeper->blocked)
		return NULL;
	sleeper->ongoing = *place;
	return place->syscall ? sleeper_explain(walk, sleeper, place) : NULL;
}

static struct tracer_error *walk_event(struct walk *walk, const struct tracer_event *event)
{
	const struct task *task = event->task;
	if (!vec_ensure(&walk->sleepers, (size_t)task->index + 1))
		return tracer_error_nomem();
	struct sleeper *sleeper = &walk->sleepers.items[task->index];
	if (!sleeper->task) {
		struct map_entry *entry = map_insert(&walk->tasks, task->tid);
		if (!entry)
			return tracer_error_nomem();
		sleeper->task = entry->pointer = event->task;
	}
	if (event->kind == EVENT_wait)
		return sleeper_describe(walk, sleeper, &event->wait);
	bool blocked = task->state == TASK_BLOCKED;
	if (sleeper->blocked && (!blocked || event->kind == EVENT_switch_out))
		TRY(sleeper_wake(walk, sleeper, event));
	if (sleeper->blocked || !blocked)
		return NULL;
	sleeper->blocked = true;
	sleeper->since = event->kind == EVENT_thread ? task->state_since : event->time;
	sleeper->ongoing.one_in = 0;
	sleeper->syscall =
		event->kind == EVENT_switch_out ? (uint32_t)event->switch_out.syscall : 0;
	return NULL;
}

struct tracer_error *waits_walk(struct tracer_reader *reader, wait_span_fn *fn, void *arg)
{
	scoped(walk_deinit) struct walk walk = { .reader = reader, .fn = fn, .arg = arg };
	walk.from = reader_from_ns(reader);
	walk.to = reader_to_ns(reader);
	reader_want(reader, WAIT_KINDS);
	for (;;) {
		const struct tracer_event *event;
		TRY(reader_next_unfiltered(reader, &event));
		if (!event)
			break;
		if (event->task)
			TRY(walk_event(&walk, event));
	}
	vec_for_each(&walk.sleepers, sleeper) {
		if (sleeper->blocked)
			TRY(sleeper_wake(&walk, sleeper, NULL));
		TRY(sleeper_explain(&walk, sleeper, NULL));
	}
	return NULL;
}

struct receiver {
	wait_span_fn *fn;
	void *arg;
};

static struct tracer_error *pass_weighted(void *arg, const struct wait_span *span)
{
	const struct receiver *receiver = arg;
	return span->weight_ns ? receiver->fn(receiver->arg, span) : NULL;
}

struct tracer_error *waits_for_each(struct tracer_reader *reader, wait_span_fn *fn, void *arg)
{
	return waits_walk(reader, pass_weighted, &(struct receiver){ fn, arg });
}
