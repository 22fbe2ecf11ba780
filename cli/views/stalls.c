#include "analysis/latency/stalls.h"

#include "views/view.h"

#define PER_THREAD_LIMIT 10000

static struct tracer_error *stalls_run(struct tracer_reader *reader, const json_t *options,
				       struct rows *rows)
{
	uint64_t per_thread = option_number(options, "per_thread", STALLS_PER_THREAD);
	if (!per_thread || per_thread > PER_THREAD_LIMIT)
		return tracer_error_create(-EINVAL, "--per-thread must be from 1 to %d",
					   PER_THREAD_LIMIT);
	TRY(stalls_analyse(reader, per_thread, rows));
	if (!rows->count)
		rows_note(rows,
			  "No thread was seen to wait for work, in epoll, poll, accept or the "
			  "like, which needs -e syscalls; `report waits` and `report flat` cover "
			  "the others.");
	return rows_error(rows);
}

static const struct option_spec stalls_options[] = {
	{ "per-thread", 0, OPTION_NUMBER, "N", "keep each thread's N longest (20)", NULL },
	{ 0 },
};

static const struct view stalls_view = {
	.name = "stalls",
	.summary = "the longest stretches in which a thread took no new work",
	.options = stalls_options,
	.examples = "  tracectl report stalls\n"
		    "  tracectl report stalls --comm redis-server --per-thread 100 --json\n",
	.kinds = KIND_BIT(EVENT_syscall),
	.text_limit = 10,
	.run = stalls_run,
};
REGISTER(views, stalls_view);

static const struct summary_section stalls_section = {
	.name = "stalls",
	.title = "Longest stalls",
	.order = 40,
	.kinds = KIND_BIT(EVENT_syscall),
	.limit = 2,
	.keys = (const char *const[]){ "duration_ns", "start_ns", "Thread", "Mostly", "stack",
				       NULL },
	.view = "stalls",
	.needs_rows = true,
	.run = stalls_run,
};
REGISTER(summary_sections, stalls_section);
