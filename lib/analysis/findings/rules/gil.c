/* Threads that waited for an interpreter's global lock, and the code that held it meanwhile. */
#include "analysis/code.h"
#include "analysis/cpu/samples.h"
#include "analysis/findings/costs.h"
#include "analysis/marked.h"
#include "format/marks.h"
#include "text/units.h"

#define LEAST_HOLDER_PERCENT 10

struct gil {
	struct marked_stacks marked;
	struct costs waited, held; /* By the index of the process. */
};

struct gil_thread {
	/* Its latest sample or wait, which a gil_held event may follow. */
	uint64_t weight_ns;
	uint32_t stack;
	bool sleeps_with_it; /* That event came while it was blocked, so the wait is yet to come. */
};

static void gil_deinit(void *state)
{
	struct gil *gil = state;
	marked_stacks_deinit(&gil->marked);
	costs_deinit(&gil->waited);
	costs_deinit(&gil->held);
}

static struct tracer_error *holder_add(struct gil *gil, struct gil_thread *thread,
				       const struct task *task)
{
	struct gil_thread latest = *thread;
	*thread = (struct gil_thread){ 0 };
	if (!latest.weight_ns)
		return NULL;
	struct cost *cost = costs_get(&gil->held, task->process->index);
	return cost ? cost_add(cost, task, 0, 0, latest.weight_ns, latest.stack)
		    : tracer_error_nomem();
}

static struct tracer_error *gil_event(struct diagnosis *diagnosis, void *state, void *own,
				      const struct tracer_event *event)
{
	struct gil_thread *thread = own;
	if (!thread)
		return NULL;
	if (event->kind == EVENT_sample) {
		const char *name = reader_string(diagnosis->reader, (uint32_t)event->sample.event);
		thread->weight_ns = sample_event_is_clock(name) ? event->sample.period : 0;
		thread->stack = (uint32_t)event->sample.stack;
		return NULL;
	}
	thread->sleeps_with_it = event->task->state == TASK_BLOCKED;
	return thread->sleeps_with_it ? NULL : holder_add(state, thread, event->task);
}

static bool gil_claims(struct diagnosis *diagnosis, void *state, const struct wait_span *span)
{
	return marked_callers(&((struct gil *)state)->marked, diagnosis->reader, span->stack,
			      MARK_GIL_WAIT);
}

static struct tracer_error *gil_wait(struct diagnosis *diagnosis, void *state, void *own,
				     const struct wait_span *span)
{
	struct gil *gil = state;
	struct gil_thread *thread = own;
	struct wait_span outside = *span;
	outside.stack = marked_callers(&gil->marked, diagnosis->reader, span->stack, MARK_GIL_WAIT);
	if (outside.stack)
		return costs_add_wait(&gil->waited, span->task->process->index, &outside);
	thread->weight_ns = span->weight_ns;
	thread->stack = span->stack;
	return thread->sleeps_with_it ? holder_add(gil, thread, span->task) : NULL;
}

static const char *holder_describe(struct diagnosis *diagnosis, const struct cost *held)
{
	const struct tracer_reader *reader = diagnosis->reader;
	uint32_t usual = cost_stack(diagnosis, held);
	if (!usual)
		return "";
	uint64_t function = code_identity(code_telling(reader, usual)), within_ns = 0;
	map_for_each(&held->stacks, entry)
		if (entry->key &&
		    code_identity(code_telling(reader, (uint32_t)entry->key)) == function)
			within_ns += entry->value;
	if (percent_of(within_ns, held->total_ns) < LEAST_HOLDER_PERCENT)
		return "; no one function held it for much of the time";
	return diagnosis_printf(diagnosis, "; %s held it %.0f%% of the time",
				diagnosis_code(diagnosis, usual),
				percent_of(within_ns, held->total_ns));
}

static struct tracer_error *gil_finish(struct diagnosis *diagnosis, void *state)
{
	struct gil *gil = state;
	vec_for_each(&gil->waited.all, cost) {
		const struct cost *held = costs_get(&gil->held, cost->key);
		if (!held)
			return tracer_error_nomem();
		struct finding finding = finding_of_cost("gil", "report waits", cost);
		finding.tid = 0; /* The holder's work is part of it. */
		finding.explains = "cpu";
		TRY(finding_add(diagnosis, &finding, "%s waited %s for the GIL in %s%s",
				cost_who(diagnosis, cost), human_duration(cost->total_ns).text,
				cost_code(diagnosis, cost), holder_describe(diagnosis, held)));
	}
	return NULL;
}

static const struct rule gil_rule = {
	.needs = KIND_BIT(EVENT_wait),
	.state_size = sizeof(struct gil),
	.thread_size = sizeof(struct gil_thread),
	.kinds = KIND_BIT(EVENT_sample) | KIND_BIT(EVENT_gil_held),
	.unfiltered = true,
	.event = gil_event,
	.wait = gil_wait,
	.claims = gil_claims,
	.finish = gil_finish,
	.deinit = gil_deinit,
};
REGISTER(rules, gil_rule);
