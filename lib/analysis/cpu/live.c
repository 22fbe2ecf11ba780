#include "analysis/cpu/live.h"

#include "analysis/cpu/profile.h"
#include "analysis/task_name.h"
#include "syscall/table.h"
#include "text/units.h"

struct live_thread {
	bool blocked;
	uint64_t blocked_since;
	uint32_t syscall; /* 1 + the number of the one that it is blocked in, or 0. */
	/* Stacks come for some waits only, and after them: the last one stands for its like. */
	uint32_t last_stack, last_syscall;
};

struct live_key {
	uint32_t table, syscall;
	uint32_t task; /* An index; 0 for a syscall. */
};

struct live_sum {
	uint64_t count, errors, total_ns, max_ns;
};

static void interval_clear(struct live *live)
{
	sample_set_deinit(&live->samples);
	intern_deinit(&live->keys);
	live->samples = (struct sample_set){ 0 };
	live->keys = (struct intern){ 0 };
	vec_deinit(&live->sums);
}

void live_deinit(struct live *live)
{
	interval_clear(live);
	vec_deinit(&live->threads);
}

static struct tracer_error *sum_add(struct live *live, struct live_key key, struct live_sum more)
{
	uint32_t id = intern_add(&live->keys, &key, sizeof(key));
	if (!id || !vec_ensure(&live->sums, id))
		return tracer_error_nomem();
	struct live_sum *sum = &live->sums.items[id - 1];
	sum->count += more.count;
	sum->errors += more.errors;
	sum->total_ns += more.total_ns;
	sum->max_ns = MAX(sum->max_ns, more.max_ns);
	return NULL;
}

static struct tracer_error *wait_count(struct live *live, uint32_t task, uint64_t now)
{
	const struct live_thread *thread = &live->threads.items[task];
	uint64_t start = MAX(thread->blocked_since, live->since_ns);
	if (!thread->blocked || now <= start)
		return NULL;
	return sum_add(live, (struct live_key){ LIVE_WAITS, thread->syscall, task },
		       (struct live_sum){ 1, 0, now - start, now - start });
}

static struct tracer_error *thread_follow(struct live *live, const struct tracer_event *event)
{
	uint32_t index = event->task->index;
	if (!vec_ensure(&live->threads, (size_t)index + 1))
		return tracer_error_nomem();
	struct live_thread *thread = &live->threads.items[index];
	bool blocked = event->task->state == TASK_BLOCKED;
	if (blocked != thread->blocked) {
		TRY(wait_count(live, index, event->time));
		thread->blocked = blocked;
		thread->blocked_since = event->time;
	}
	if (event->kind == EVENT_switch_out)
		thread->syscall = (uint32_t)event->switch_out.syscall;
	if (event->kind == EVENT_wait) {
		thread->last_stack = (uint32_t)event->wait.stack;
		thread->last_syscall = (uint32_t)event->wait.syscall;
		if (event->wait.flags & WAIT_ONGOING)
			thread->syscall = thread->last_syscall;
	}
	return NULL;
}

struct tracer_error *live_add(struct live *live, const struct tracer_event *event)
{
	if (event->kind == EVENT_sample) {
		if (!sample_set_add(&live->samples, event->sample.stack, 1, sample_weight(event)))
			return tracer_error_nomem();
	} else if (event->kind == EVENT_syscall) {
		const struct event_syscall *call = &event->syscall;
		bool returned = !(call->flags & (SYSCALL_UNFINISHED | SYSCALL_NO_RETURN));
		return sum_add(live, (struct live_key){ LIVE_SYSCALLS, (uint32_t)call->nr + 1 },
			       (struct live_sum){ 1, returned && syscall_failed(call->ret),
						  call->duration_ns, call->duration_ns });
	} else if (event->kind == EVENT_thinned_syscalls) {
		const struct event_thinned_syscalls *sums = &event->thinned_syscalls;
		return sum_add(live, (struct live_key){ LIVE_SYSCALLS, (uint32_t)sums->nr + 1 },
			       (struct live_sum){ sums->calls, sums->error ? sums->calls : 0,
						  sums->duration_ns, sums->max_ns });
	} else if (event->task) {
		return thread_follow(live, event);
	}
	return NULL;
}

static const struct column function_columns[] = {
	{ "self", "Self", CELL_PERCENT },     { "cumul", "Cumul", CELL_PERCENT },
	{ "samples", "Samples", CELL_COUNT }, { "function", "Function", CELL_FUNCTION },
	{ "object", "Object", CELL_PATH },    { 0 },
};

static const struct column syscall_columns[] = {
	{ "total_ns", "Total", CELL_DURATION }, { "calls", "Calls", CELL_COUNT },
	{ "errors", "Errors", CELL_COUNT },	{ "max_ns", "Max", CELL_DURATION },
	{ "name", "Syscall", CELL_TEXT },	{ 0 },
};

static const struct column wait_columns[] = {
	{ "total_ns", "Total", CELL_DURATION },
	{ "count", "Waits", CELL_COUNT },
	{ "tid", "TID", CELL_ID },
	TASK_NAME_COLUMNS("Thread"),
	{ "syscall", "Syscall", CELL_TEXT },
	{ "stack", "Last seen in", CELL_STACK },
	{ 0 },
};

static struct tracer_error *functions_take(const struct live *live, struct rows *rows)
{
	scoped_call_tree tree = { LABEL_FUNCTION };
	TRY(call_tree_add_counted(&tree, live->reader, &live->samples.weights,
				  &live->samples.counts));
	TRY(call_tree_finish(&tree, SIBLINGS_BY_WEIGHT));
	scoped_free struct label_weight *weights = call_tree_weigh_labels(&tree);
	if (!weights)
		return tracer_error_nomem();
	scoped(buf_deinit) struct buf title = { 0 };
	uint64_t total = call_tree_total(&tree);
	for (uint32_t id = 1; id <= intern_count(&tree.labels); id++)
		if (weights[id].self)
			rows_add(rows, cell_percent(weights[id].self, total),
				 cell_percent(weights[id].cumul, total),
				 cell_number(weights[id].self_count),
				 cell_text(call_tree_title(&tree, id, &title)),
				 cell_text(call_tree_string(&tree,
							    call_tree_label(&tree, id)->object)));
	rows_sort(rows, "self");
	return rows_error(rows);
}

static void sum_add_row(const struct live *live, uint32_t index, struct rows *rows)
{
	const struct live_key *key = (const void *)intern_get(&live->keys, index + 1).data;
	const struct live_sum *sum = &live->sums.items[index];
	char buffer[SYSCALL_NAME_SIZE];
	struct cell syscall =
		cell_text(key->syscall ? syscall_name(key->syscall - 1, buffer) : NULL);
	if (key->table == LIVE_SYSCALLS) {
		rows_add(&rows[LIVE_SYSCALLS], cell_number(sum->total_ns), cell_number(sum->count),
			 cell_number(sum->errors), cell_number(sum->max_ns), syscall);
		return;
	}
	const struct task *task = reader_model(live->reader)->all_tasks.items[key->task];
	const struct live_thread *thread = &live->threads.items[key->task];
	rows_add(&rows[LIVE_WAITS], cell_number(sum->total_ns), cell_number(sum->count),
		 cell_number(task->tid), task_name_cells(task), syscall,
		 cell_number_if(thread->last_stack && thread->last_syscall == key->syscall,
				thread->last_stack));
}

struct tracer_error *live_take(struct live *live, uint64_t now,
			       struct rows tables[LIVE_TABLE_COUNT])
{
	rows_init(&tables[LIVE_FUNCTIONS], function_columns);
	rows_init(&tables[LIVE_SYSCALLS], syscall_columns);
	rows_init(&tables[LIVE_WAITS], wait_columns);
	map_for_each(&reader_model(live->reader)->tasks, entry) {
		const struct task *task = entry->pointer;
		if (task->index < live->threads.count)
			TRY(wait_count(live, task->index, now));
	}
	TRY(functions_take(live, &tables[LIVE_FUNCTIONS]));
	for (uint32_t i = 0; i < live->sums.count; i++)
		sum_add_row(live, i, tables);
	rows_sort(&tables[LIVE_SYSCALLS], "total_ns");
	rows_sort(&tables[LIVE_WAITS], "total_ns");
	interval_clear(live);
	live->since_ns = now;
	return rows_error(&tables[LIVE_SYSCALLS]) ?: rows_error(&tables[LIVE_WAITS]);
}
