/* The garbage collector's pauses: those that a runtime told of, and those that samples show. */
#include "analysis/code.h"
#include "analysis/cpu/samples.h"
#include "analysis/findings/costs.h"
#include "analysis/latency/sampled_pauses.h"
#include "text/units.h"

/* The members of a cost's user[]. */
enum {
	IS_SAMPLED,
	IS_V8,
	BACKGROUND_NS,
};

struct collections {
	struct marked_stacks marked;
	struct costs pauses; /* By the index of the process. */
	struct costs asked;  /* The same, of the waits in Java's System.gc(). */
	struct marked_stacks asking;
	struct map in_background; /* By stack: 1 if it is V8's collector at work, else 0. */
};

static void collections_deinit(void *state)
{
	struct collections *collections = state;
	marked_stacks_deinit(&collections->marked);
	costs_deinit(&collections->pauses);
	costs_deinit(&collections->asked);
	marked_stacks_deinit(&collections->asking);
	map_deinit(&collections->in_background);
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
	cost->user[IS_V8] |= pause.runtime == RUNTIME_V8;
	/* Node's event loop starts many a collection by itself, which tells nothing. */
	bool tells = pause.runtime != RUNTIME_NATIVE;
	return cost_add(cost, task, pause.start_ns, pause.end_ns, pause.cpu_ns,
			tells ? pause.stack : 0);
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

/* V8 does most of its collecting on helper threads, and some in steps between the pauses. */
static struct tracer_error *background_add(struct diagnosis *diagnosis,
					   struct collections *collections,
					   const struct tracer_event *event)
{
	/* clang-format off */
	static const char *const jobs[] = {
		"v8::internal::Scavenger*", "v8::internal::ConcurrentMarking*",
		"v8::internal::IncrementalMarking::Step*", "v8::internal::MarkCompactCollector*",
		"v8::internal::MinorMark*", "v8::internal::Evacuator*",
		"v8::internal::PointersUpdatingJob*", "v8::internal::Sweeper*", NULL,
	};
	/* clang-format on */
	const struct map_entry *index =
		map_find(&collections->pauses.indexes, event->task->process->index);
	struct cost *cost = index ? &collections->pauses.all.items[index->value - 1] : NULL;
	if (!cost || !cost->user[IS_V8] ||
	    !sample_event_is_clock(reader_string(diagnosis->reader, (uint32_t)event->sample.event)))
		return NULL;
	uint32_t stack = (uint32_t)event->sample.stack;
	struct map_entry *known = map_find(&collections->in_background, stack);
	if (!known) {
		if (!(known = map_insert(&collections->in_background, stack)))
			return tracer_error_nomem();
		known->value = stack_match(diagnosis->reader, stack, jobs) >= 0;
	}
	cost->user[BACKGROUND_NS] += known->value ? event->sample.period : 0;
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
	struct sampled_pause *pause = thread;
	if (sampled_pause_follow(pause, &collections->marked, diagnosis->reader, event))
		TRY(sampled_add(diagnosis, state, thread, event->task));
	return event->kind == EVENT_sample && !pause->cpu_ns
		       ? background_add(diagnosis, collections, event)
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
		uint64_t background_ns = cost->user[BACKGROUND_NS];
		finding.impact_ns += background_ns;
		TRY(finding_add(
			diagnosis, &finding, "the garbage collector paused %s for %s%s%s%s",
			cost->tid ? cost_who(diagnosis, cost)
				  : diagnosis_printf(diagnosis, "pid %u", cost->pid),
			cost_time(diagnosis, cost), cost->user[IS_SAMPLED] ? " of CPU time" : "",
			cause_describe(diagnosis, cost, asked),
			background_ns
				? diagnosis_printf(diagnosis, "; it used %s more in the background",
						   human_duration(background_ns).text)
				: ""));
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
