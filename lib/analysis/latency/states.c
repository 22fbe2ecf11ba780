#include "analysis/latency/states.h"

#include "reader/walk.h"

#define SWITCH_KINDS (KIND_BIT(EVENT_switch_in) | KIND_BIT(EVENT_switch_out))
#define STATE_KINDS                                                                              \
	(SWITCH_KINDS | KIND_BIT(EVENT_wakeup) | KIND_BIT(EVENT_thread) | KIND_BIT(EVENT_fork) | \
	 KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop))

struct state_walk {
	struct tracer_reader *reader;
	state_span_fn *fn;
	void *arg;
	uint64_t from_ns;
	bool recorded; /* Without switches, the state at the attach would last for ever. */
	VEC(struct state_span) open; /* By task index. */
};

static void state_walk_deinit(struct state_walk *walk)
{
	vec_deinit(&walk->open);
}

static struct tracer_error *span_close(struct state_walk *walk, struct state_span span,
				       uint64_t end)
{
	if (!walk->recorded || span.state == TASK_UNKNOWN || span.state >= TASK_GONE ||
	    end < walk->from_ns || !reader_selects_task(walk->reader, span.task) ||
	    !reader_selects_cpu(walk->reader, span.cpu))
		return NULL;
	span.follows_migration &= span.start_ns >= walk->from_ns;
	span.start_ns = MIN(MAX(span.start_ns, walk->from_ns), end);
	span.end_ns = end;
	return walk->fn(walk->arg, &span);
}

static struct tracer_error *state_follow(void *arg, const struct tracer_event *event)
{
	struct state_walk *walk = arg;
	const struct task *task = event->task;
	if (!task)
		return NULL;
	if (!vec_ensure(&walk->open, (size_t)task->index + 1))
		return tracer_error_nomem();
	struct state_span *open = &walk->open.items[task->index];
	bool is_switch = SWITCH_KINDS & KIND_BIT(event->kind);
	if (!is_switch && open->state == task->state)
		return NULL;

	walk->recorded |= is_switch;
	struct state_span ended = *open;
	ended.switched_out = event->kind == EVENT_switch_out;
	if (ended.switched_out) {
		ended.task = task;
		ended.cpu = event->cpu;
		/* Its switch in was lost, or came before the trace: the switch out still counts. */
		if (ended.state == TASK_UNKNOWN)
			ended = (struct state_span){ task, TASK_RUNNING, event->time,
						     .cpu = event->cpu, .switched_out = true };
	}
	*open = (struct state_span){
		.task = task,
		.state = task->state,
		.start_ns = event->kind == EVENT_thread ? MIN(task->state_since, event->time)
							: event->time,
		.cpu = is_switch ? event->cpu : task->cpu,
		.follows_migration = event->kind == EVENT_switch_in &&
				     task->previous_cpu != TRACER_NO_CPU &&
				     task->previous_cpu != task->cpu,
	};
	return span_close(walk, ended, event->time);
}

struct tracer_error *states_for_each(struct tracer_reader *reader, state_span_fn *fn, void *arg)
{
	scoped(state_walk_deinit) struct state_walk walk = { reader, fn, arg,
							     reader_from_ns(reader),
							     source_was_recorded(reader, "sched") };
	TRY(events_for_each_unfiltered(reader, STATE_KINDS, state_follow, &walk));
	uint64_t to = reader_to_ns(reader);
	vec_for_each(&walk.open, open) {
		/* An exec ends the other threads, and a checkpoint those whose exit was lost. */
		bool vanished = open->task && open->task->state == TASK_GONE;
		TRY(span_close(&walk, *open, vanished ? MIN(open->task->state_since, to) : to));
	}
	return NULL;
}

static const struct column columns[] = {
	{ "pid", "PID", CELL_ID },
	{ "tid", "TID", CELL_ID },
	{ "comm", "Thread", CELL_TEXT },
	{ "running_ns", "Running", CELL_DURATION },
	{ "runnable_ns", "Runnable", CELL_DURATION },
	{ "blocked_ns", "Blocked", CELL_DURATION },
	{ "switches", "Switches", CELL_COUNT },
	{ "migrations", "Migrations", CELL_COUNT },
	{ "max_runnable_ns", "Longest delay", CELL_DURATION },
	{ 0 },
};

struct thread_times {
	const struct task *task;
	uint64_t ns[TASK_GONE]; /* By state. */
	uint64_t switches, migrations, max_runnable_ns;
};

typedef VEC(struct thread_times) thread_times_vec;

static struct tracer_error *thread_times_add(void *arg, const struct state_span *span)
{
	thread_times_vec *threads = arg;
	if (!vec_ensure(threads, (size_t)span->task->index + 1))
		return tracer_error_nomem();
	struct thread_times *thread = &threads->items[span->task->index];
	uint64_t duration = span->end_ns - span->start_ns;
	thread->task = span->task;
	thread->ns[span->state] += duration;
	thread->switches += span->switched_out;
	thread->migrations += span->follows_migration;
	if (span->state == TASK_RUNNABLE)
		thread->max_runnable_ns = MAX(thread->max_runnable_ns, duration);
	return NULL;
}

struct tracer_error *states_by_thread(struct tracer_reader *reader, struct rows *rows)
{
	scoped_vec thread_times_vec threads = { 0 };
	TRY(states_for_each(reader, thread_times_add, &threads));

	rows_init(rows, columns);
	uint64_t sums[TASK_GONE] = { 0 };
	vec_for_each(&threads, thread) {
		if (!thread->task)
			continue;
		rows_add(rows, cell_number(thread->task->pid), cell_number(thread->task->tid),
			 cell_text(thread->task->comm), cell_number(thread->ns[TASK_RUNNING]),
			 cell_number(thread->ns[TASK_RUNNABLE]),
			 cell_number(thread->ns[TASK_BLOCKED]), cell_number(thread->switches),
			 cell_number(thread->migrations), cell_number(thread->max_runnable_ns));
		for (size_t state = 0; state < TASK_GONE; state++)
			sums[state] += thread->ns[state];
	}
	bool any = rows->count;
	rows_fact(rows, "running_ns", "Running", CELL_DURATION,
		  cell_number_if(any, sums[TASK_RUNNING]));
	rows_fact(rows, "runnable_ns", "Runnable", CELL_DURATION,
		  cell_number_if(any, sums[TASK_RUNNABLE]));
	rows_fact(rows, "blocked_ns", "Blocked", CELL_DURATION,
		  cell_number_if(any, sums[TASK_BLOCKED]));
	rows_sort(rows, "tid");
	rows_sort(rows, "running_ns");
	return rows_error(rows);
}
