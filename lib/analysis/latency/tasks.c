#include "analysis/latency/tasks.h"

/* Stacks that differ only in frames that are hidden make one group. */
struct task_group {
	uint32_t pid, runtime, state, stack;
};

struct tracer_error *tasks_by_stack(struct tracer_reader *reader, struct rows *rows)
{
	static const struct column columns[] = {
		{ "count", "Tasks", CELL_COUNT },    { "pid", "PID", CELL_ID },
		{ "runtime", "Runtime", CELL_TEXT }, { "state", "State", CELL_TEXT },
		{ "stack", "At", CELL_STACK },	     { 0 },
	};
	scoped(intern_deinit) struct intern groups = { 0 };
	scoped_vec VEC(uint64_t) counts = { 0 };
	uint64_t last = 0;
	reader_want(reader, KIND_BIT(EVENT_tasks));
	reader_keep_only(reader, KEEP_IDS);
	for (;;) {
		const struct tracer_event *event;
		TRY(tracer_reader_next(reader, &event));
		if (!event)
			break;
		if (event->time != last) {
			intern_deinit(&groups);
			vec_deinit(&counts);
		}
		const struct event_tasks *listed = &event->tasks;
		struct task_group group = { event->pid, (uint32_t)listed->runtime,
					    (uint32_t)listed->state, (uint32_t)listed->stack };
		uint32_t id = intern_add(&groups, &group, sizeof(group));
		if (!id || !vec_ensure(&counts, id))
			return tracer_error_nomem();
		counts.items[id - 1] += listed->count;
		last = event->time;
	}

	rows_init(rows, columns);
	uint64_t total = 0;
	for (uint32_t i = 0; i < counts.count; i++) {
		const struct task_group *group = (const void *)intern_get(&groups, i + 1).data;
		total += counts.items[i];
		rows_add(rows, cell_number(counts.items[i]), cell_number(group->pid),
			 cell_text(reader_string(reader, group->runtime)),
			 cell_text(reader_string(reader, group->state)), cell_number(group->stack));
	}
	rows_fact(rows, "tasks", "Tasks", CELL_COUNT, cell_number(total));
	rows_fact(rows, "time_ns", "As of", CELL_TIME, cell_number_if(last, last));
	if (!last)
		rows_note(rows, "No goroutines or asyncio tasks were seen. Greenlets, fibers and "
				"virtual threads are not listed.");
	rows_sort(rows, "state");
	rows_sort(rows, "pid");
	rows_sort(rows, "count");
	return rows_error(rows);
}
