/* The garbage collector's pauses: those that a runtime told of, and those that samples show. */
#include "analysis/findings/costs.h"
#include "analysis/latency/sampled_pauses.h"

/* The member of a cost's user[]. */
enum {
	IS_SAMPLED,
};

struct collections {
	struct marked_stacks marked;
	struct costs pauses; /* By the index of the process. */
	struct costs asked;  /* The same, of the waits in Java's System.gc(). */
	struct marked_stacks asking;
};

static void collections_deinit(void *state)
{
	struct collections *collections = state;
	marked_stacks_deinit(&collections->marked);
	costs_deinit(&collections->pauses);
	costs_deinit(&collections->asked);
	marked_stacks_deinit(&collections->asking);
}

static struct tracer_error *sampled_add(struct diagnosis *diagnosis, void *state, void *thread,
					const struct task *task)
{
	struct sampled_pause *running = thread, pause = *running;
	if (!pause.cpu_ns)
		return NULL;
	*running = (struct sampled_pause){ 0 };
	struct cost *cost = costs_get(&((struct collections *)state)->pauses, task->process->index);
	if (!cost)
		return tracer_error_nomem();
	cost->user[IS_SAMPLED] = true;
	return cost_add(cost, task, pause.start_ns, pause.end_ns, pause.cpu_ns, pause.stack);
}

static struct tracer_error *told_add(struct collections *collections,
				     const struct tracer_event *event)
{
	struct cost *cost = costs_get(&collections->pauses, event->task->process->index);
	if (!cost)
		return tracer_error_nomem();
	uint64_t each_ns = event->pause.duration_ns / (event->pause.count ?: 1);
	TRY(cost_add(cost, event->task, event->time - MIN(event->time, each_ns), event->time,
		     event->pause.duration_ns, 0));
	cost->tid = 0; /* All threads stood still, not only the one that told of it. */
	return NULL;
}

static struct tracer_error *collections_event(struct diagnosis *diagnosis, void *state,
					      void *thread, const struct tracer_event *event)
{
	struct collections *collections = state;
	if (!thread)
		return NULL;
	if (event->kind == EVENT_pause)
		return told_add(collections, event);
	return sampled_pause_follow(thread, &collections->marked, diagnosis->reader, event)
		       ? sampled_add(diagnosis, state, thread, event->task)
		       : NULL;
}

static bool collections_claims(struct diagnosis *diagnosis, void *state,
			       const struct wait_span *span)
{
	return marked_callers(&((struct collections *)state)->asking, diagnosis->reader,
			      span->stack, "java.lang.Runtime.gc");
}

static struct tracer_error *collections_wait(struct diagnosis *diagnosis, void *state, void *thread,
					     const struct wait_span *span)
{
	return collections_claims(diagnosis, state, span)
		       ? costs_add_wait(&((struct collections *)state)->asked,
					span->task->process->index, span)
		       : NULL;
}

static const char *cause_describe(struct diagnosis *diagnosis, const struct cost *pauses,
				  const struct cost *asked)
{
	if (asked->total_ns > pauses->total_ns / 2)
		return diagnosis_printf(diagnosis, ", set off by System.gc() in %s",
					cost_code(diagnosis, asked));
	return cost_stack(diagnosis, pauses) ? diagnosis_printf(diagnosis, ", set off by %s",
								cost_code(diagnosis, pauses))
					     : "";
}

static struct tracer_error *collections_finish(struct diagnosis *diagnosis, void *state)
{
	struct collections *collections = state;
	costs_for_each(&collections->pauses, cost) {
		const struct cost *asked = costs_get(&collections->asked, cost->key);
		if (!asked)
			return tracer_error_nomem();
		struct finding finding = finding_of_cost("gc", "report pauses", cost);
		finding.explains = "cpu";
		TRY(finding_add(diagnosis, &finding, "the garbage collector paused %s for %s%s%s",
				cost->tid ? cost_who(diagnosis, cost)
					  : diagnosis_printf(diagnosis, "pid %u", cost->pid),
				cost_time(diagnosis, cost),
				cost->user[IS_SAMPLED] ? " of CPU time" : "",
				cause_describe(diagnosis, cost, asked)));
	}
	return NULL;
}

static const struct rule collections_rule = {
	.needs = KIND_BIT(EVENT_sample) | KIND_BIT(EVENT_pause),
	.state_size = sizeof(struct collections),
	.thread_size = sizeof(struct sampled_pause),
	.kinds = SAMPLED_PAUSE_KINDS | KIND_BIT(EVENT_pause),
	.event = collections_event,
	.wait = collections_wait,
	.claims = collections_claims,
	.thread_end = sampled_add,
	.finish = collections_finish,
	.deinit = collections_deinit,
};
REGISTER(rules, collections_rule);
