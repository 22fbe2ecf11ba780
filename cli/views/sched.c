#include "analysis/latency/states.h"
#include "views/view.h"

static struct tracer_error *sched_run(struct tracer_reader *reader, const json_t *options,
				      struct rows *rows)
{
	return states_by_thread(reader, rows);
}

static const struct view sched_view = {
	.name = "sched",
	.summary = "each thread's time running, waiting for a CPU, and blocked",
	.examples = "  tracectl report sched --from 1s --to 2s\n",
	.kinds = KIND_BIT(EVENT_switch_in) | KIND_BIT(EVENT_switch_out),
	.source = "-e sched",
	.one_pass = true,
	.run = sched_run,
};
REGISTER(views, sched_view);

static const struct summary_section threads_section = {
	.name = "threads",
	.title = "Busiest threads",
	.order = 10,
	.kinds = ALL_KINDS, /* A hung process has no switches, and is blocked throughout. */
	.limit = 3,
	.keys = (const char *const[]){ "tid", "Thread", "running_ns", "runnable_ns", "blocked_ns",
				       "switches", NULL },
	.view = "sched",
	.run = sched_run,
};
REGISTER(summary_sections, threads_section);
