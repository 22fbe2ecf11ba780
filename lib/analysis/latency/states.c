#include "analysis/latency/states.h"

#include "analysis/task_name.h"
#include "query/walk.h"
#include "text/units.h"

#define SWITCH_KINDS (KIND_BIT(EVENT_switch_in) | KIND_BIT(EVENT_switch_out))
#define STATE_KINDS                                                                              \
	(SWITCH_KINDS | KIND_BIT(EVENT_wakeup) | KIND_BIT(EVENT_thread) | KIND_BIT(EVENT_fork) | \
	 KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop) | KIND_BIT(EVENT_thinned_switches))

struct state_walk {
	struct tracer_reader *reader;
	state_span_fn *fn;
	void *arg;
	uint64_t from_ns;
	bool recorded;	   /* Without switches, the state at the attach would last for ever. */
	struct rows *rows; /* Optional, as is fn: they get the sums of each thread. */
	uint64_t sums[TASK_GONE], sleepers, sleepers_ns;
	uint64_t gaps, gaps_ns; /* Spans off the CPU that end in a switch out. */
};

struct thread_times {
	struct state_span open;
	bool has_spans;
	uint64_t ns[TASK_GONE]; /* By state. */
	uint64_t switches, migrations, max_runnable_ns;
};

static void thread_times_add(struct thread_times *thread, const struct state_span *span)
{
	uint64_t duration = span->end_ns - span->start_ns;
	thread->has_spans = true;
	thread->ns[span->state] += duration;
	thread->switches += span->switched_out;
	thread->migrations += span->follows_migration;
	if (span->state == TASK_RUNNABLE)
		thread->max_runnable_ns = MAX(thread->max_runnable_ns, duration);
}

static struct tracer_error *span_count(struct state_walk *walk, struct thread_times *thread,
				       const struct state_span *span)
{
	thread_times_add(thread, span);
	if (span->switched_out && span->state != TASK_RUNNING) {
		walk->gaps++;
		walk->gaps_ns += span->end_ns - span->start_ns;
	}
	return walk->fn ? walk->fn(walk->arg, span) : NULL;
}

static struct tracer_error *span_close(struct state_walk *walk, struct thread_times *thread,
				       struct state_span span, uint64_t end)
{
	if (!walk->recorded || span.state == TASK_UNKNOWN || span.state >= TASK_GONE ||
	    end < walk->from_ns || !reader_selects_task(walk->reader, span.task) ||
	    !reader_selects_cpu(walk->reader, span.cpu))
		return NULL;
	span.follows_migration &= span.start_ns >= walk->from_ns;
	span.start_ns = MIN(MAX(span.start_ns, walk->from_ns), end);
	for (span.end_ns = end;
	     reader_clips(walk->reader, span.task->tid, &span.start_ns, &span.end_ns);
	     span.start_ns = span.end_ns, span.end_ns = end) {
		struct state_span part = span;
		part.switched_out &= part.end_ns == end;
		TRY(span_count(walk, thread, &part));
		if (span.end_ns == end)
			break;
		span.follows_migration = false;
	}
	return NULL;
}

static void thread_times_add_thinned(struct thread_times *thread,
				     const struct event_thinned_switches *sums)
{
	thread->has_spans = true;
	thread->ns[TASK_RUNNING] += sums->running_ns;
	thread->ns[TASK_RUNNABLE] += sums->runnable_ns;
	thread->ns[TASK_BLOCKED] += sums->blocked_ns;
	thread->switches += sums->switches;
	thread->max_runnable_ns = MAX(thread->max_runnable_ns, sums->max_runnable_ns);
}

static struct tracer_error *state_follow(void *arg, void *state, const struct tracer_event *event)
{
	struct state_walk *walk = arg;
	const struct task *task = event->task;
	if (!task)
		return NULL;
	struct thread_times *thread = state;
	struct state_span *open = &thread->open;
	if (event->kind == EVENT_thinned_switches && reader_selects_event(walk->reader, event))
		thread_times_add_thinned(thread, &event->thinned_switches);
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
		.start_ns = event_state_since(event),
		.cpu = is_switch ? event->cpu : task->cpu,
		.follows_migration = event->kind == EVENT_switch_in &&
				     task->previous_cpu != TRACER_NO_CPU &&
				     task->previous_cpu != task->cpu,
	};
	return span_close(walk, thread, ended, event->time);
}

static const struct column columns[] = {
	{ "pid", "PID", CELL_ID },
	{ "tid", "TID", CELL_ID },
	TASK_NAME_COLUMNS("Thread"),
	{ "running_ns", "Running", CELL_DURATION },
	{ "runnable_ns", "Runnable", CELL_DURATION },
	{ "blocked_ns", "Blocked", CELL_DURATION },
	{ "switches", "Switches", CELL_COUNT },
	{ "migrations", "Migrations", CELL_COUNT },
	{ "max_runnable_ns", "Longest delay", CELL_DURATION },
	{ 0 },
};

static void thread_add_row(struct state_walk *walk, const struct thread_times *thread,
			   const struct task *task)
{
	rows_add(walk->rows, cell_number(task->pid), cell_number(task->tid), task_name_cells(task),
		 cell_number(thread->ns[TASK_RUNNING]), cell_number(thread->ns[TASK_RUNNABLE]),
		 cell_number(thread->ns[TASK_BLOCKED]), cell_number(thread->switches),
		 cell_number(thread->migrations), cell_number(thread->max_runnable_ns));
	for (size_t state = 0; state < TASK_GONE; state++)
		walk->sums[state] += thread->ns[state];
	if (!thread->ns[TASK_RUNNING] && !thread->ns[TASK_RUNNABLE]) {
		walk->sleepers++;
		walk->sleepers_ns += thread->ns[TASK_BLOCKED];
	}
}

static struct tracer_error *thread_end(void *arg, void *state, const struct task *task)
{
	struct state_walk *walk = arg;
	struct thread_times *thread = state;
	uint64_t to = reader_to_ns(walk->reader);
	/* An exec ends the other threads, and a checkpoint those whose exit was lost. */
	TRY(span_close(walk, thread, thread->open,
		       task->state == TASK_GONE ? MIN(task->state_since, to) : to));
	if (walk->rows && thread->has_spans)
		thread_add_row(walk, thread, task);
	return NULL;
}

static struct tracer_error *states_walk(struct state_walk *walk)
{
	static const struct thread_ops ops = {
		.kinds = STATE_KINDS,
		.keeps = KEEP_STATES,
		.state_size = sizeof(struct thread_times),
		.event = state_follow,
		.end = thread_end,
	};
	walk->from_ns = reader_from_ns(walk->reader);
	walk->recorded = source_was_recorded(walk->reader, "sched");
	return threads_walk(walk->reader, &ops, walk);
}

struct tracer_error *states_for_each(struct tracer_reader *reader, state_span_fn *fn, void *arg)
{
	return states_walk(&(struct state_walk){ reader, fn, arg });
}

struct tracer_error *states_by_thread(struct tracer_reader *reader, struct rows *rows)
{
	static const char *const order[] = { "running_ns", "tid", NULL };
	struct state_walk walk = { reader, .rows = rows };
	rows_init(rows, columns);
	rows_order(rows, order);
	TRY(states_walk(&walk));
	rows_settle(rows);

	bool any = rows->count;
	rows_fact(rows, "running_ns", "Running", CELL_DURATION,
		  cell_number_if(any, walk.sums[TASK_RUNNING]));
	rows_fact(rows, "runnable_ns", "Runnable", CELL_DURATION,
		  cell_number_if(any, walk.sums[TASK_RUNNABLE]));
	rows_fact(rows, "blocked_ns", "Blocked", CELL_DURATION,
		  cell_number_if(any, walk.sums[TASK_BLOCKED]));
	rows_fact(rows, "sleepers", NULL, CELL_COUNT, cell_number(walk.sleepers));
	rows_fact(rows, "sleepers_blocked_ns", NULL, CELL_DURATION, cell_number(walk.sleepers_ns));
	if (walk.gaps)
		rows_note(rows,
			  "The trace lacks %s of the switches onto a CPU, so up to %s of running "
			  "counts as runnable or blocked.",
			  human_count(walk.gaps).text, human_duration(walk.gaps_ns).text);
	return rows_error(rows);
}
