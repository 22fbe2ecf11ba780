/*
 * Code that sleeps while work waits: inside a request, or while requests lie unread that its thread
 * then serves, or in a job that an event loop awaits before it answers. On an unknown protocol, a
 * request lasts from a read of an accepted socket to the next write to it. A thread that sleeps
 * between rounds of its own holds nothing up.
 */
#include "analysis/code.h"
#include "analysis/findings/costs.h"
#include "syscall/table.h"

/* An event loop that answers this soon after a timer has woken it was waiting for that timer. */
#define TIMER_ANSWER_NS (5 * MSEC)
/* From this length on, such a timer is taken for the timeout of a long poll. */
#define LONG_POLL_NS SEC

struct sleeps {
	struct costs in_code;  /* By function. */
	struct costs in_loops; /* By the name of the request. */
	struct map askers;     /* A set: the open requests that have made one of their own. */
};

struct sleep_thread {
	uint64_t start_ns, end_ns; /* Its last sleep outside a request. */
	uint32_t stack;
	uint32_t unanswered;	/* The accepted socket that it read last, until it writes to it. */
	struct cost since_read; /* Its sleeps meanwhile. */
	uint64_t streaming;	/* The serial of a request to which it has begun to respond. */
	/* When a timer ended its last wait for events; 0 if another thing did. */
	uint64_t timer_ns;
	uint32_t helper_tid; /* The other thread of its process that ended that wait, or 0. */
};

static const struct rule sleep_rule;

static void sleeps_deinit(void *state)
{
	struct sleeps *sleeps = state;
	costs_deinit(&sleeps->in_code);
	costs_deinit(&sleeps->in_loops);
	map_deinit(&sleeps->askers);
}

static struct tracer_error *sleep_charge(struct costs *costs, uint64_t key,
					 const struct wait_span *span,
					 const struct request_span *request)
{
	struct cost *cost = costs_get(costs, key);
	if (!cost)
		return tracer_error_nomem();
	TRY(cost_add(cost, span->task, span->start_ns, span->end_ns, span->weight_ns, span->stack));
	cost_note_request(cost, span->end_ns - span->start_ns, request);
	return NULL;
}

static struct tracer_error *sleep_wait(struct diagnosis *diagnosis, void *state, void *own,
				       const struct wait_span *span)
{
	struct sleeps *sleeps = state;
	struct sleep_thread *thread = own;
	struct purpose purpose = diagnosis_purpose(diagnosis, span);
	bool for_events =
		span->syscall && syscall_info_or_opaque(span->syscall - 1)->traits & TRAIT_IDLE;
	bool by_timer = span->ender == ENDER_INTERRUPT && span->interrupt == INTERRUPT_TIMER;
	if (for_events) {
		thread->timer_ns = by_timer && purpose.kind == PURPOSE_OTHER ? span->end_ns : 0;
		thread->helper_tid = span->waker_pid == span->task->pid ? span->waker.tid : 0;
	}
	if (purpose.kind != PURPOSE_SLEEP || span->claimed || !span->weight_ns)
		return NULL;
	const struct request_span *owed =
		diagnosis_request(diagnosis, span->task->tid, ROLE_SERVER);
	if (!owed) {
		thread->start_ns = span->start_ns;
		thread->end_ns = span->end_ns;
		thread->stack = purpose.callers;
		return thread->unanswered
			       ? cost_add(&thread->since_read, span->task, span->start_ns,
					  span->end_ns, span->weight_ns, purpose.callers)
			       : NULL;
	}
	if (owed->serial == thread->streaming)
		return NULL;
	struct wait_span outside = *span;
	outside.stack = purpose.callers;
	return sleep_charge(&sleeps->in_code,
			    code_telling_identity(diagnosis->reader, outside.stack), &outside,
			    owed);
}

static struct tracer_error *sleep_event(struct diagnosis *diagnosis, void *state, void *own,
					const struct tracer_event *event)
{
	struct sleeps *sleeps = state;
	struct sleep_thread *thread = own;
	const struct event_syscall *call = &event->syscall;
	if (!thread || call->ret <= 0 || call->goroutine)
		return NULL;
	const struct connection *connection = diagnosis_connection(diagnosis, call->file);
	if (!connection || !connection->accepted)
		return NULL;
	bool answers =
		call->file == thread->unanswered && syscall_has((uint32_t)call->nr, TRAIT_WRITES);
	const struct request_span *owed =
		syscall_has((uint32_t)call->nr, TRAIT_WRITES)
			? diagnosis_request(diagnosis, event->tid, ROLE_SERVER)
			: NULL;
	if (owed && owed->socket == call->file && owed->protocol <= PROTOCOL_HTTP2)
		thread->streaming = owed->serial;
	if (answers && thread->since_read.count) {
		uint32_t stack = cost_stack(diagnosis, &thread->since_read);
		struct cost *cost = costs_get(&sleeps->in_code,
					      code_telling_identity(diagnosis->reader, stack));
		if (!cost)
			return tracer_error_nomem();
		TRY(cost_merge(cost, &thread->since_read));
		thread->end_ns = 0;
	}
	if (thread->since_read.count)
		cost_deinit(&thread->since_read);
	thread->unanswered =
		syscall_has((uint32_t)call->nr, TRAIT_READS) ? (uint32_t)call->file : 0;
	return NULL;
}

static void sleep_thread_deinit(void *thread)
{
	cost_deinit(&((struct sleep_thread *)thread)->since_read);
}

/* Charges the thread's last sleep outside a request, as far as this request lasted then. */
static struct tracer_error *last_sleep_charge(struct diagnosis *diagnosis, struct sleeps *sleeps,
					      uint32_t tid, const struct request_span *request)
{
	struct sleep_thread *thread = diagnosis_thread(diagnosis, &sleep_rule, tid);
	struct wait_span span = {
		.task = model_task(reader_model(diagnosis->reader), tid),
		.start_ns = MAX(request->start_ns, thread->start_ns),
		.end_ns = thread->end_ns,
		.stack = thread->stack,
	};
	span.weight_ns = span.end_ns - span.start_ns;
	thread->end_ns = 0;
	return sleep_charge(&sleeps->in_code, code_telling_identity(diagnosis->reader, span.stack),
			    &span, request);
}

static bool is_answered_at(const struct request_span *request, uint64_t time)
{
	return time > request->seen_ns &&
	       request->end_ns <= time + TIMER_ANSWER_NS + request->runnable_ns;
}

static struct tracer_error *sleep_request(struct diagnosis *diagnosis, void *state,
					  const struct request_span *request)
{
	struct sleeps *sleeps = state;
	if (request->role == ROLE_CLIENT)
		return !request->parent || map_insert(&sleeps->askers, request->parent)
			       ? NULL
			       : tracer_error_nomem();
	bool asked = map_find(&sleeps->askers, request->serial);
	map_remove(&sleeps->askers, request->serial);
	struct sleep_thread *thread = diagnosis_thread(diagnosis, &sleep_rule, request->tid);
	if (!thread || request->unanswered || request->goroutine)
		return NULL;
	if (thread->end_ns > MAX(request->start_ns, thread->start_ns))
		return last_sleep_charge(diagnosis, sleeps, request->tid, request);
	if (request->flags & REQUEST_LONG_POLL ||
	    request->blocked_ns <= request_duration(request) / 2)
		return NULL;
	/* A thread that ticks for a long poll is asleep before the request comes. */
	const struct sleep_thread *helper =
		diagnosis_thread(diagnosis, &sleep_rule, thread->helper_tid);
	if (helper && helper->start_ns > request->seen_ns &&
	    is_answered_at(request, helper->end_ns))
		return last_sleep_charge(diagnosis, sleeps, thread->helper_tid, request);
	if (asked || request->blocked_ns >= LONG_POLL_NS ||
	    !is_answered_at(request, thread->timer_ns))
		return NULL;
	struct wait_span span = { model_task(reader_model(diagnosis->reader), request->tid),
				  request->end_ns - request->blocked_ns, request->end_ns,
				  request->blocked_ns };
	return sleep_charge(&sleeps->in_loops, request->name, &span, request);
}

static struct tracer_error *sleep_finish(struct diagnosis *diagnosis, void *state)
{
	struct sleeps *sleeps = state;
	costs_for_each(&sleeps->in_code, cost) {
		struct finding finding = finding_of_cost("sleep", "report waits", cost);
		TRY(finding_add(diagnosis, &finding, "%s slept %s in %s%s",
				cost_who(diagnosis, cost), cost_time(diagnosis, cost),
				cost_code(diagnosis, cost), cost_serving(diagnosis, cost)));
	}
	costs_for_each(&sleeps->in_loops, cost) {
		struct finding finding = finding_of_cost("sleep", "report requests", cost);
		TRY(finding_add(diagnosis, &finding, "%s waited %s for a timer of its event loop%s",
				cost_who(diagnosis, cost), cost_time(diagnosis, cost),
				cost_serving(diagnosis, cost)));
	}
	return NULL;
}

static const struct rule sleep_rule = {
	.needs = KIND_BIT(EVENT_socket),
	.state_size = sizeof(struct sleeps),
	.thread_size = sizeof(struct sleep_thread),
	.kinds = KIND_BIT(EVENT_syscall),
	.unfiltered = true,
	.event = sleep_event,
	.wait = sleep_wait,
	.request = sleep_request,
	.finish = sleep_finish,
	.thread_deinit = sleep_thread_deinit,
	.deinit = sleeps_deinit,
};
REGISTER(rules, sleep_rule);
