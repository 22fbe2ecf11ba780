/* Joins a wait's three parts: the switch that began it, its wake-up, and its stack. */
#include "analysis/latency/wait_spans.h"

#include "query/walk.h"

#define PROBE_DEPTH_LIMIT 6
#define FAULT_WAIT_LIMIT 16
/* A sleep that begins this soon after a failed attempt to lock is a wait for that lock. */
#define PAUSE_DELAY_NS (20 * MSEC)

void sleeper_deinit(void *state)
{
	vec_deinit(&((struct sleeper *)state)->unexplained);
	vec_deinit(&((struct sleeper *)state)->faulted);
}

static struct tracer_error *span_pass(const struct wait_walk *walk, struct wait_span *span)
{
	span->reason = span->reason
			       ?: reason_of_wait(walk->reader, span->blocking, span->syscall,
						 span->stack, span->file);
	return walk->receiver->span(walk->receiver->arg, span);
}

/* file is 0 if it never came. */
static struct tracer_error *faults_pass(const struct wait_walk *walk, struct sleeper *sleeper,
					uint32_t file)
{
	vec_for_each(&sleeper->faulted, span) {
		span->file = file;
		TRY(span_pass(walk, span));
	}
	sleeper->faulted.count = 0;
	return NULL;
}

/* event ends the wait, and may be NULL. */
static void span_note_lock(struct wait_span *span, const struct sleeper *sleeper,
			   const struct tracer_event *event)
{
	const struct event_file_lock *lock = &sleeper->refused;
	if (!sleeper->refused_at || lock->type > FILE_LOCK_OFD || span->blocking.uninterruptible)
		return;
	/* The lock may have been granted before the thread fell asleep. */
	if (lock->waits && span->blocking.seen && !syscall_locks_files(span->syscall))
		return;
	if (!lock->waits && (span->start_ns > sleeper->refused_at + PAUSE_DELAY_NS ||
			     span->ender == ENDER_TASK || !syscall_is_pause(span->syscall)))
		return;
	span->reason = REASON_FLOCK + lock->type;
	span->file = (uint32_t)lock->file;
	span->holder = party_of(lock->holder, lock->holder_pid, lock->holder_comm);
	if (span->waker_followed && event->wakeup.waker_pid == span->holder.pid)
		span->holder.stack = span->waker.stack;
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

static void span_place(const struct wait_walk *walk, struct wait_span *span,
		       const struct event_wait *place)
{
	span->stack = stack_without_probe(walk->reader, (uint32_t)place->stack);
	span->syscall = (uint32_t)place->syscall;
	span->file = span->file ?: (uint32_t)place->file;
	span->polled_file = (uint32_t)place->polled_file;
	span->futex = place->futex;
	span->futex_symbol = (uint32_t)place->futex_symbol;
	span->on_monitor = place->flags & WAIT_FOR_MONITOR;
	span->only_threads_wake = place->flags & WAIT_ONLY_THREADS_WAKE;
	/* Whoever leaves a monitor wakes a waiter. A waiter also looks again by a timer. */
	if (span->on_monitor)
		span->holder_tid =
			span->ender == ENDER_TASK ? span->waker.tid : (uint32_t)place->owner_tid;
}

/* place is NULL if the stack never came. */
static struct tracer_error *sleeper_explain(struct wait_walk *walk, struct sleeper *sleeper,
					    const struct event_wait *place)
{
	vec_for_each(&sleeper->unexplained, span) {
		/* A stack in another call is a later wait's: this one's was lost. */
		if (place && (!span->syscall || !place->syscall || span->syscall == place->syscall))
			span_place(walk, span, place);
		TRY(span_pass(walk, span));
	}
	sleeper->unexplained.count = 0;
	return NULL;
}

/*
 * A waker that was itself asleep for more of this wait than it has been awake since only passed
 * the wake-up on. A timer or an interrupt is never a cause: the thread that waited for it is.
 */
static struct wait_party cause_find(const struct past_wait recent[RECENT_WAITS],
				    const struct wait_span *span)
{
	const struct past_wait *longest = NULL;
	uint64_t overlap = 0;
	for (size_t i = 0; i < RECENT_WAITS; i++) {
		const struct past_wait *past = &recent[i];
		if (past->end > MAX(past->start, span->start_ns) + overlap) {
			overlap = past->end - MAX(past->start, span->start_ns);
			longest = past;
		}
	}
	bool passed_on = longest && overlap > span->end_ns - longest->end && longest->cause.tid &&
			 longest->cause.tid != span->task->tid;
	return passed_on ? longest->cause : span->waker;
}

static void span_wake(const struct wait_walk *walk, struct wait_span *span,
		      const struct tracer_event *event)
{
	const struct event_wakeup *wakeup = &event->wakeup;
	span->ender = wakeup->waker == WAKER_TASK      ? ENDER_TASK
		      : wakeup->waker == WAKER_OTHER   ? ENDER_OTHER
		      : wakeup->waker == WAKER_UNKNOWN ? ENDER_UNKNOWN
						       : ENDER_INTERRUPT;
	span->interrupt =
		wakeup->interrupt <= INTERRUPT_DEVICE ? wakeup->interrupt : INTERRUPT_OTHER;
	bytes_to_string(event_bytes(event, wakeup->waker_comm), span->waker_comm, COMM_SIZE);
	if (span->ender != ENDER_TASK)
		return;
	span->waker_pid = (uint32_t)wakeup->waker_pid;
	span->waker.tid = (uint32_t)wakeup->waker_tid;
	span->waker.stack = stack_without_probe(walk->reader, (uint32_t)wakeup->stack);
	span->cause = span->waker;
	const struct task *task = model_task(reader_model(walk->reader), span->waker.tid);
	const struct sleeper *living = task ? task->user : NULL;
	const struct waker *departed = &walk->departed[span->waker.tid % DEPARTED_LIMIT];
	span->waker_followed = living || (departed->tid && departed->tid == span->waker.tid);
	if (!span->waker_followed)
		return;
	memcpy(span->waker_comm, living ? task->comm : departed->comm, COMM_SIZE);
	span->cause = cause_find(living ? living->recent : departed->recent, span);
}

/* Cuts the span to the window. False if nothing of it is left. */
static bool span_clip(const struct wait_walk *walk, struct wait_span *span)
{
	uint64_t length = span->end_ns - span->start_ns;
	span->start_ns = MAX(span->start_ns, walk->from);
	span->end_ns = MIN(span->end_ns, walk->to);
	if (span->end_ns <= span->start_ns ||
	    !reader_clips(walk->reader, span->task->tid, &span->start_ns, &span->end_ns))
		return false;
	span->sampled = span->weight_ns != length;
	span->weight_ns = (uint64_t)((unsigned __int128)span->weight_ns *
				     (span->end_ns - span->start_ns) / length);
	return true;
}

/* event is NULL where reading ends, and for a thread that vanished. */
static struct tracer_error *sleeper_wake(struct wait_walk *walk, struct sleeper *sleeper,
					 const struct tracer_event *event)
{
	bool lasts = !event && sleeper->task->state != TASK_GONE;
	uint64_t end = event ? event->time : lasts ? walk->to : sleeper->task->state_since;
	struct wait_span span = {
		.task = sleeper->task,
		.start_ns = sleeper->since,
		.end_ns = MAX(sleeper->since, end),
		.syscall = sleeper->syscall,
		.blocking = sleeper->blocking,
		.ender = lasts ? ENDER_NOBODY : ENDER_UNKNOWN,
		.in_request = walk->requests &&
			      request_tracker_pending(walk->requests, sleeper->task->tid),
	};
	uint64_t length = span.end_ns - span.start_ns, period = 0;
	sleeper->blocked = false;
	if (event && event->kind == EVENT_wakeup) {
		span_wake(walk, &span, event);
		period = event->wakeup.period_ns;
	}
	span_note_lock(&span, sleeper, event);
	if (!span.blocking.uninterruptible)
		sleeper->refused_at = 0;
	sleeper->recent[sleeper->recent_count++ % RECENT_WAITS] =
		(struct past_wait){ span.start_ns, span.end_ns, span.cause };

	if (sleeper->ongoing.one_in) {
		span_place(walk, &span, &sleeper->ongoing);
		span.weight_ns = length * sleeper->ongoing.one_in;
		span.owner_tid = lasts ? (uint32_t)sleeper->ongoing.owner_tid : 0;
	} else if (period) {
		span.weight_ns = MAX(length, period);
	}
	if (!span_clip(walk, &span) || !reader_selects_task(walk->reader, span.task) ||
	    !reader_selects_cpu(walk->reader, span.task->cpu))
		return NULL;
	if (period && (!sleeper->ongoing.one_in || sleeper->ongoing.flags & WAIT_PROVISIONAL))
		return vec_push(&sleeper->unexplained, span) ? NULL : tracer_error_nomem();
	if (!span.syscall && span.blocking.waits_for & WAITS_FOR_IO)
		return vec_push(&sleeper->faulted, span) ? NULL : tracer_error_nomem();
	return span_pass(walk, &span);
}

static struct tracer_error *sleeper_describe(struct wait_walk *walk, struct sleeper *sleeper,
					     const struct event_wait *place)
{
	if (!(place->flags & WAIT_ONGOING))
		return sleeper_explain(walk, sleeper, place);
	if (!sleeper->blocked)
		return NULL;
	sleeper->ongoing = *place;
	return place->syscall ? sleeper_explain(walk, sleeper, place) : NULL;
}

struct tracer_error *sleeper_event(void *arg, void *state, const struct tracer_event *event)
{
	struct wait_walk *walk = arg;
	struct sleeper *sleeper = state;
	const struct task *task = event->task;
	if (!task)
		return NULL;
	sleeper->task = task;
	if (event->kind == EVENT_wait)
		return sleeper_describe(walk, sleeper, &event->wait);
	if (event->kind == EVENT_page_in)
		return faults_pass(walk, sleeper, (uint32_t)event->page_in.file);
	if (event->kind == EVENT_file_lock) {
		sleeper->refused_at = event->time;
		sleeper->refused = event->file_lock;
		return NULL;
	}
	/* It has gone on to other waits. */
	if (event->kind == EVENT_thinned_switches && event->thinned_switches.switches)
		TRY(sleeper_explain(walk, sleeper, NULL));
	bool blocked = task->state == TASK_BLOCKED;
	if (sleeper->blocked && (!blocked || event->kind == EVENT_switch_out))
		TRY(sleeper_wake(walk, sleeper, event));
	if (sleeper->blocked || !blocked)
		return NULL;
	sleeper->blocked = true;
	sleeper->since = event_state_since(event);
	sleeper->ongoing.one_in = 0;
	bool seen = event->kind == EVENT_switch_out;
	sleeper->syscall = seen ? (uint32_t)event->switch_out.syscall : 0;
	sleeper->blocking = (struct blocking){ seen, seen && event->switch_out.uninterruptible,
					       seen ? (uint32_t)event->switch_out.waits_for : 0 };
	return sleeper->syscall || sleeper->faulted.count >= FAULT_WAIT_LIMIT
		       ? faults_pass(walk, sleeper, 0)
		       : NULL;
}

struct tracer_error *sleeper_end(void *arg, void *state, const struct task *task)
{
	struct wait_walk *walk = arg;
	struct sleeper *sleeper = state;
	if (sleeper->blocked)
		TRY(sleeper_wake(walk, sleeper, NULL));
	TRY(sleeper_explain(walk, sleeper, NULL));
	TRY(faults_pass(walk, sleeper, 0));
	struct waker *departed = &walk->departed[task->tid % DEPARTED_LIMIT];
	departed->tid = task->tid;
	memcpy(departed->comm, task->comm, sizeof(departed->comm));
	memcpy(departed->recent, sleeper->recent, sizeof(departed->recent));
	const struct wait_receiver *receiver = walk->receiver;
	return receiver->thread_end ? receiver->thread_end(receiver->arg, task) : NULL;
}

void wait_walk_init(struct wait_walk *walk, struct tracer_reader *reader,
		    const struct wait_receiver *receiver, const struct request_tracker *requests)
{
	*walk = (struct wait_walk){ reader, reader_from_ns(reader), reader_to_ns(reader),
				    .receiver = receiver, .requests = requests };
}

struct own_walk {
	struct wait_walk walk; /* First, so that one leads to the other. */
	struct request_tracker requests;
};

static struct tracer_error *own_walk_event(void *arg, void *state, const struct tracer_event *event)
{
	struct own_walk *own = arg;
	if (KIND_BIT(event->kind) & WAIT_KINDS)
		TRY(sleeper_event(&own->walk, state, event));
	return request_tracker_apply(&own->requests, own->walk.reader, event);
}

struct tracer_error *waits_walk(struct tracer_reader *reader, const struct wait_receiver *receiver)
{
	static const struct thread_ops ops = {
		.kinds = WAIT_KINDS | REQUEST_KINDS,
		.keeps = KEEP_IDS | KEEP_STATES,
		.reads_on = true,
		.state_size = sizeof(struct sleeper),
		.event = own_walk_event,
		.end = sleeper_end,
		.deinit = sleeper_deinit,
	};
	struct own_walk own = { 0 };
	wait_walk_init(&own.walk, reader, receiver, &own.requests);
	struct tracer_error *err = threads_walk(reader, &ops, &own);
	request_tracker_deinit(&own.requests);
	return err;
}

static struct tracer_error *pass_weighted(void *arg, const struct wait_span *span)
{
	const struct wait_receiver *receiver = arg;
	return span->weight_ns ? receiver->span(receiver->arg, span) : NULL;
}

struct tracer_error *waits_for_each(struct tracer_reader *reader, wait_span_fn *fn, void *arg)
{
	struct wait_receiver inner = { arg, fn };
	return waits_walk(reader, &(struct wait_receiver){ &inner, pass_weighted });
}
