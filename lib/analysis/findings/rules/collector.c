/*
 * The pauses of a garbage collector that runs on the program's own thread, as Python's does. A
 * pause is a run of samples that have the collector's mark.
 */
#include "analysis/cpu/samples.h"
#include "analysis/findings/costs.h"
#include "analysis/findings/marked.h"
#include "format/marks.h"

struct collections {
	struct marked_stacks marked;
	struct costs pauses; /* By the index of the process. */
};

struct pause {
	uint64_t start_ns, end_ns, cpu_ns;
	uint32_t stack; /* The code that set it off. */
};

static void collections_deinit(void *state)
{
	struct collections *collections = state;
	marked_stacks_deinit(&collections->marked);
	costs_deinit(&collections->pauses);
}

static struct tracer_error *pause_end(struct diagnosis *diagnosis, void *state, void *thread,
				      const struct task *task)
{
	struct pause *running = thread, pause = *running;
	if (!pause.cpu_ns)
		return NULL;
	*running = (struct pause){ 0 };
	struct cost *cost = costs_get(&((struct collections *)state)->pauses, task->process->index);
	if (!cost)
		return tracer_error_nomem();
	return cost_add(cost, task, pause.start_ns,
			MAX(pause.end_ns, pause.start_ns + pause.cpu_ns), pause.cpu_ns,
			pause.stack);
}

static struct tracer_error *collections_event(struct diagnosis *diagnosis, void *state,
					      void *thread, const struct tracer_event *event)
{
	struct pause *pause = thread;
	if (!pause)
		return NULL;
	if (event->kind == EVENT_switch_out)
		return event->switch_out.state == TASK_BLOCKED
			       ? pause_end(diagnosis, state, pause, event->task)
			       : NULL;
	if (!sample_event_is_clock(reader_string(diagnosis->reader, (uint32_t)event->sample.event)))
		return NULL;
	uint32_t callers = marked_callers(&((struct collections *)state)->marked, diagnosis->reader,
					  (uint32_t)event->sample.stack, MARK_COLLECTOR);
	if (!callers)
		return pause_end(diagnosis, state, pause, event->task);
	if (!pause->cpu_ns)
		*pause = (struct pause){ .start_ns = event->time, .stack = callers };
	pause->end_ns = event->time;
	pause->cpu_ns += event->sample.period;
	return NULL;
}

static struct tracer_error *collections_finish(struct diagnosis *diagnosis, void *state)
{
	vec_for_each(&((struct collections *)state)->pauses.all, cost) {
		struct finding finding = finding_of_cost("gc", "report tree --callers", cost);
		finding.explains = "cpu";
		TRY(finding_add(diagnosis, &finding,
				"the garbage collector paused %s for %s, set off by %s",
				cost_who(diagnosis, cost), cost_time(diagnosis, cost),
				cost_code(diagnosis, cost)));
	}
	return NULL;
}

static const struct rule collections_rule = {
	.needs = KIND_BIT(EVENT_sample),
	.state_size = sizeof(struct collections),
	.thread_size = sizeof(struct pause),
	.kinds = KIND_BIT(EVENT_sample) | KIND_BIT(EVENT_switch_out),
	.event = collections_event,
	.thread_end = pause_end,
	.finish = collections_finish,
	.deinit = collections_deinit,
};
REGISTER(rules, collections_rule);
