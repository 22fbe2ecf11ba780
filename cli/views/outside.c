/* The views of what is outside the process. */
#include "analysis/outside/by_reason.h"
#include "analysis/outside/containers.h"
#include "views/view.h"

static struct tracer_error *by_reason_run(struct tracer_reader *reader, const json_t *options,
					  struct rows *rows)
{
	return waits_by_reason(reader, rows);
}

static const struct view by_reason_view = {
	.name = "waits",
	.by = "reason",
	.summary = "what held them up from outside: CPUs, limits, disks, memory, file locks, TCP",
	.kinds = KIND_BIT(EVENT_switch_out) | KIND_BIT(EVENT_wait),
	.source = "-e sched",
	.text_limit = 10,
	.run = by_reason_run,
};
REGISTER(views, by_reason_view);

static struct tracer_error *containers_run(struct tracer_reader *reader, const json_t *options,
					   struct rows *rows)
{
	return containers_list(reader, rows);
}

static const struct view containers_view = {
	.name = "containers",
	.summary = "the containers that the processes were in",
	.examples = "  tracectl report containers --pid 4321\n",
	.kinds = KIND_BIT(EVENT_container),
	.source = "-e sched",
	.one_pass = true,
	.run = containers_run,
};
REGISTER(views, containers_view);

static const struct summary_section containers_section = {
	.name = "containers",
	.title = "Containers",
	.order = 90,
	.kinds = KIND_BIT(EVENT_container),
	.limit = 2,
	.keys = (const char *const[]){ "name", "runtime", "pid", "comm", NULL },
	.view = "containers",
	.run = containers_run,
};
REGISTER(summary_sections, containers_section);
