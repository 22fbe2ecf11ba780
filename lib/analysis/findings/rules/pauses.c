/* The pauses of a garbage collector that stops all threads, as Java's do. */
#include "analysis/findings/costs.h"

static struct tracer_error *pauses_event(struct diagnosis *diagnosis, void *state, void *thread,
					 const struct tracer_event *event)
{
	const struct event_pause *pause = &event->pause;
	if (!event->task || !pause->count)
		return NULL;
	struct cost *cost = costs_get(state, event->task->process->index);
	if (!cost)
		return tracer_error_nomem();
	const struct task *leader = model_task(reader_model(diagnosis->reader), event->pid);
	/* Of pauses that were added up, the longest is at least their mean. */
	uint64_t length = MIN(pause->duration_ns / pause->count, event->time);
	return cost_add(cost, leader ?: event->task, event->time - length, event->time,
			pause->duration_ns, 0);
}

static struct tracer_error *pauses_finish(struct diagnosis *diagnosis, void *state)
{
	costs_for_each((struct costs *)state, cost)
	{
		struct finding finding = finding_of_cost("gc", "report pauses", cost);
		finding.tid = 0;
		finding.explains = "cpu lock";
		TRY(finding_add(diagnosis, &finding,
				"the garbage collector stopped %s (pid %u) for %s", cost->comm,
				cost->pid, cost_time(diagnosis, cost)));
	}
	return NULL;
}

static const struct rule pauses_rule = {
	.needs = KIND_BIT(EVENT_pause),
	.state_size = sizeof(struct costs),
	.kinds = KIND_BIT(EVENT_pause),
	.event = pauses_event,
	.finish = pauses_finish,
	.deinit = costs_deinit,
};
REGISTER(rules, pauses_rule);
