#include "analysis/latency/stretch.h"

#include "analysis/latency/stack_weights.h"
#include "analysis/task_name.h"
#include "syscall/table.h"
#include "text/safe.h"

static const struct column columns[] = {
	{ "duration_ns", "Stall", CELL_DURATION },
	{ "start_ns", "At", CELL_TIME },
	{ "pid", NULL, CELL_ID },
	{ "tid", "TID", CELL_ID },
	TASK_NAME_COLUMNS("Thread"),
	{ "running_ns", "Running", CELL_DURATION },
	{ "runnable_ns", "Runnable", CELL_DURATION },
	{ "blocked_ns", "Blocked", CELL_DURATION },
	{ "partial", NULL, CELL_FLAG },
	{ "state", NULL, CELL_TEXT },
	{ "syscall", NULL, CELL_TEXT },
	{ NULL, "Mostly", CELL_TEXT },
	{ "file", "On", CELL_TEXT },
	{ NULL, "Began with", CELL_TEXT },
	{ "read", NULL, CELL_TEXT },
	{ "read_ns", NULL, CELL_TIME },
	{ "possible_reads", NULL, CELL_COUNT },
	{ "stack", "where", CELL_STACK },
	{ 0 },
};

static void weights_clear(struct map *weights)
{
	if (weights->count)
		map_deinit(weights);
}

void stretch_begin(struct stretch *stretch, struct thread_clock start)
{
	weights_clear(&stretch->samples);
	weights_clear(&stretch->waits);
	weights_clear(&stretch->calls);
	stall_reads_restart(&stretch->reads);
	stretch->open = true;
	stretch->partial = false;
	stretch->start = start;
}

void stretch_deinit(struct stretch *stretch)
{
	map_deinit(&stretch->samples);
	map_deinit(&stretch->waits);
	map_deinit(&stretch->calls);
	stall_reads_deinit(&stretch->reads);
}

struct tracer_error *stretch_add_blocked(struct stretch *stretch, uint32_t stack,
					 const struct event_syscall *call, uint64_t ns)
{
	if (!stretch->open || !ns)
		return NULL;
	struct map_entry *entry =
		map_insert(&stretch->calls, call ? (call->nr + 1) << 32 | (uint32_t)call->file : 0);
	if (!entry || !stack_weights_add(&stretch->waits, stack, ns))
		return tracer_error_nomem();
	entry->value += ns;
	return NULL;
}

/* Each is named only if it had more than half of the blocked time. */
static void call_choose(const struct map *calls, struct stall *stall)
{
	struct map_entry longest = { 0 };
	map_for_each(calls, entry)
		if (entry->value > longest.value)
			longest = *entry;
	uint64_t any_file = 0;
	map_for_each(calls, entry)
		any_file += entry->key >> 32 == longest.key >> 32 ? entry->value : 0;
	stall->syscall = any_file > stall->blocked / 2 ? (uint32_t)(longest.key >> 32) : 0;
	stall->file = longest.value > stall->blocked / 2 ? (uint32_t)longest.key : 0;
}

/*
 * A preempted thread is still in the code that its samples show. One that has been woken and waits
 * for a CPU is in no code that is to blame, least of all the wait that is over.
 */
static const struct map *stacks_choose(const struct stretch *stretch, const struct stall *stall,
				       uint64_t preempted)
{
	if (stall->state == TASK_BLOCKED)
		return &stretch->waits;
	bool in_own_code = stall->state == TASK_RUNNING ||
			   stall->running + preempted >= stall->runnable - preempted;
	return in_own_code ? &stretch->samples : NULL;
}

struct tracer_error *stretch_describe(const struct stretch *stretch,
				      const struct tracer_reader *reader, struct thread_clock end,
				      struct stall *ret)
{
	const struct thread_clock *start = &stretch->start;
	struct stall stall = {
		.start = start->at,
		.duration = end.at - start->at,
		.running = end.running - start->running,
		.runnable = end.runnable - start->runnable,
		.blocked = end.blocked - start->blocked,
		.read = stall_reads_choose(&stretch->reads, end.at),
	};
	stall.state = stall.blocked > MAX(stall.running, stall.runnable) ? TASK_BLOCKED
		      : stall.runnable > stall.running			 ? TASK_RUNNABLE
									 : TASK_RUNNING;
	if (stall.state == TASK_BLOCKED)
		call_choose(&stretch->calls, &stall);
	const struct map *stacks = stacks_choose(stretch, &stall, end.preempted - start->preempted);
	if (stacks)
		TRY(stack_weights_dominant(stacks, reader, &stall.stack));
	*ret = stall;
	return NULL;
}

void stall_rows_init(struct rows *rows)
{
	static const char *const order[] = { "duration_ns", "tid", NULL };
	rows_init(rows, columns);
	rows_order(rows, order);
}

void stall_add_row(const struct stall *stall, const struct tracer_reader *reader,
		   const struct task *task, struct rows *rows)
{
	static const char *const states[] = {
		[TASK_RUNNING] = "running", [TASK_RUNNABLE] = "runnable", [TASK_BLOCKED] = "blocked"
	};
	char buffer[SYSCALL_NAME_SIZE];
	const char *syscall = stall->syscall ? syscall_name(stall->syscall - 1, buffer) : NULL;
	/* Without the scheduler's events, all of a thread's time counts as running. */
	const char *state = stall->state_is_known ? states[stall->state] : NULL;
	scoped(buf_deinit) struct buf mostly = { 0 }, began = { 0 };
	text_put(&mostly,
		 stall->state == TASK_RUNNABLE ? "waiting for a CPU" : states[stall->state]);
	if (syscall)
		buf_printf(&mostly, " in %s", syscall);

	const struct stall_read *read = &stall->read;
	bool certain = read->syscall && !read->rivals;
	if (read->syscall && read->rivals)
		buf_printf(&began, "one of %u reads; the last was ", read->rivals + 1);
	if (read->syscall)
		stall_read_put(&began, reader, read);
	rows_add(rows, cell_number(stall->duration), cell_number(stall->start),
		 cell_number(task->pid), cell_number(task->tid), task_name_cells(task),
		 cell_number(stall->running), cell_number(stall->runnable),
		 cell_number(stall->blocked), cell_number(stall->partial), cell_text(state),
		 cell_text(syscall), cell_text(state ? text_string(&mostly) : NULL),
		 cell_text(stall->file ? reader_string(reader, stall->file) : NULL),
		 cell_text(read->syscall ? text_string(&began) : NULL),
		 cell_text(certain ? text_string(&began) : NULL),
		 cell_number_if(certain, read->time),
		 cell_number(read->syscall ? read->rivals + 1 : 0), cell_number(stall->stack));
}
