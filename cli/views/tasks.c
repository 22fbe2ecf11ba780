#include "analysis/latency/tasks.h"

#include "views/view.h"

static struct tracer_error *tasks_run(struct tracer_reader *reader, const json_t *options,
				      struct rows *rows)
{
	return tasks_by_stack(reader, rows);
}

static const struct view tasks_view = {
	.name = "tasks",
	.summary = "where the goroutines and asyncio tasks wait",
	.examples = "  tracectl record -p 4242 -d 1s && tracectl report tasks\n",
	.kinds = KIND_BIT(EVENT_tasks),
	.one_pass = true,
	.text_limit = 20,
	.run = tasks_run,
};
REGISTER(views, tasks_view);
