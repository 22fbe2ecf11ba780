#include "analysis/latency/waits.h"

#include "analysis/latency/wait_causes.h"
#include "views/view.h"

static struct tracer_error *waits_run(struct tracer_reader *reader, const json_t *options,
				      struct rows *rows)
{
	bool idle_last = option_given(options, "idle_last") || !option_given(options, "json");
	return waits_analyse(reader, idle_last ? WAITS_IDLE_LAST : WAITS_LONGEST_FIRST, rows);
}

static struct tracer_error *waits_summarise(struct tracer_reader *reader, const json_t *options,
					    struct rows *rows)
{
	return waits_analyse(reader, WAITS_IDLE_LAST, rows);
}

static const struct option_spec waits_options[] = {
	{ "idle-last", 0, OPTION_FLAG, NULL,
	  "in JSON too, put threads that only wait for work last", NULL },
	{ 0 },
};

static const struct view waits_view = {
	.name = "waits",
	.summary = "where threads were blocked, and who woke them",
	.options = waits_options,
	.examples = "  tracectl report waits --by cause\n"
		    "  tracectl report waits --tid 4321 --from 2.5s --to 2.6s\n",
	.kinds = KIND_BIT(EVENT_switch_out) | KIND_BIT(EVENT_wait),
	.source = "-e sched",
	.text_limit = 10,
	.run = waits_run,
};
REGISTER(views, waits_view);

static struct tracer_error *by_stack_run(struct tracer_reader *reader, const json_t *options,
					 struct rows *rows)
{
	return waits_by_stack(reader, rows);
}

static const struct view by_stack_view = {
	.name = "waits",
	.by = "stack",
	.summary = "where they were blocked, whatever the thread and the waker",
	.kinds = KIND_BIT(EVENT_switch_out) | KIND_BIT(EVENT_wait),
	.source = "-e sched",
	.text_limit = 10,
	.run = by_stack_run,
};
REGISTER(views, by_stack_view);

static struct tracer_error *by_cause_run(struct tracer_reader *reader, const json_t *options,
					 struct rows *rows)
{
	return waits_by_cause(reader, rows);
}

static const struct view by_cause_view = {
	.name = "waits",
	.by = "cause",
	.summary = "the lock, file or peer that they waited for, whatever the thread",
	.kinds = KIND_BIT(EVENT_switch_out) | KIND_BIT(EVENT_wait),
	.source = "-e sched",
	.text_limit = 10,
	.run = by_cause_run,
};
REGISTER(views, by_cause_view);

static const struct summary_section waits_section = {
	.name = "waits",
	.title = "Blocked in",
	.order = 30,
	.kinds = KIND_BIT(EVENT_switch_out) | KIND_BIT(EVENT_wait),
	.limit = 3,
	.keys = (const char *const[]){ "total_ns", "Thread", "syscall", "Woken by", "stack", NULL },
	.view = "waits",
	.run = waits_summarise,
};
REGISTER(summary_sections, waits_section);
