/*
 * What counts as waiting for work depends on the thread. An event loop waits in epoll and its
 * like, and a sleep or a blocking read inside it is a stall. A worker waits on a condition
 * variable or in a read of its socket. Both readings are followed at once, and the first one holds
 * for every thread that it fits. A thread that its runtime has parked waits for work in both.
 */
#include "analysis/latency/stalls.h"

#include <linux/futex.h>

#include "analysis/code.h"
#include "analysis/cpu/samples.h"
#include "analysis/latency/parked.h"
#include "analysis/latency/stack_weights.h"
#include "analysis/latency/stretch.h"
#include "analysis/latency/waits.h"
#include "analysis/requests/tracker.h"
#include "base/cursor.h"
#include "format/marks.h"
#include "query/walk.h"
#include "syscall/table.h"

#define HISTORY_LENGTH 16

#define GIL_SIZE 208ULL
#define GIL_INTERVAL_NS (5 * MSEC) /* sys.getswitchinterval() */

enum style {
	STYLE_EVENT_LOOP,
	STYLE_WORKER,
	STYLE_COUNT,
};

/* A thread as one style sees it. */
struct reading {
	bool fits; /* The thread has waited for work in this style. */
	struct stretch stretch;
	VEC(struct stall) longest; /* The longest first. */
};

struct thread {
	const struct task *task; /* NULL before its first event. */
	bool multiplexes;	 /* It has had several requests open at once. */
	bool joined_late;	 /* That was in a checkpoint after the trace's start. */
	/* A syscall is seen when it ends, and the times at its start are looked up here. */
	struct thread_clock history[HISTORY_LENGTH];
	uint64_t changes;
	uint32_t blocked_in; /* 1 + the number of the syscall of its last wait, or 0. */
	uint32_t wait_stack;
	uint32_t last_stack;	  /* Of its last wait that had one. */
	uint64_t gil;		  /* An address inside the GIL, once it has waited for that. */
	uint64_t idled_in;	  /* The futex or descriptor in which it last waited for work. */
	uint64_t blocked_settled; /* How much of its blocked time has gone to stacks. */
	uint64_t goroutine;	  /* The last that was seen on it in this stretch, and when. */
	struct thread_clock goroutine_seen;
	struct reading readings[STYLE_COUNT];
};

struct stalls {
	struct tracer_reader *reader;
	size_t per_thread;
	struct rows *rows;
	bool has_states;
	bool any_cut; /* By where reading began or stopped, rather than by the trace. */
	struct request_tracker requests;
	struct map go_processes; /* A set, by index. */
	struct map parked;	 /* stack_is_parked() plus 1, by stack. */
};

static void stalls_deinit(struct stalls *stalls)
{
	map_deinit(&stalls->go_processes);
	request_tracker_deinit(&stalls->requests);
	map_deinit(&stalls->parked);
}

static void thread_deinit(void *state)
{
	struct thread *thread = state;
	for (int style = 0; style < STYLE_COUNT; style++) {
		stretch_deinit(&thread->readings[style].stretch);
		vec_deinit(&thread->readings[style].longest);
	}
}

static struct thread_clock thread_times(const struct thread *thread, uint64_t time)
{
	uint64_t change = thread->changes;
	while (change && thread->changes - change < HISTORY_LENGTH - 1 &&
	       thread->history[change % HISTORY_LENGTH].at > time)
		change--;
	struct thread_clock times = thread->history[change % HISTORY_LENGTH];
	if (time <= times.at)
		return times;
	*(times.state == TASK_BLOCKED	 ? &times.blocked
	  : times.state == TASK_RUNNABLE ? &times.runnable
					 : &times.running) += time - times.at;
	times.preempted += times.is_preempted ? time - times.at : 0;
	times.at = time;
	return times;
}

/* A thread that polls during a request is idle, if it proves to serve several at once. */
static bool stall_was_idle(const struct thread *thread, const struct stall *stall)
{
	return thread->multiplexes && stall->syscall && syscall_has(stall->syscall - 1, TRAIT_IDLE);
}

static struct tracer_error *stretch_end(struct stalls *stalls, struct thread *thread,
					enum style style, struct thread_clock end, bool unfinished)
{
	struct reading *reading = &thread->readings[style];
	const struct stretch *stretch = &reading->stretch;
	uint64_t start = stretch->start.at;
	if (!stretch->open || end.at <= start)
		return NULL;
	size_t place = reading->longest.count;
	while (place && reading->longest.items[place - 1].duration < end.at - start)
		place--;
	if (place >= stalls->per_thread || end.at < reader_from_ns(stalls->reader) ||
	    start > reader_to_ns(stalls->reader) ||
	    !reader_selects_task(stalls->reader, thread->task) ||
	    !reader_clips(stalls->reader, thread->task->tid, &(uint64_t){ start },
			  &(uint64_t){ end.at }))
		return NULL;

	struct stall stall;
	TRY(stretch_describe(stretch, stalls->reader, end, &stall));
	if (stall_was_idle(thread, &stall))
		return NULL;
	stall.state_is_known = stalls->has_states;
	stall.partial = stretch->partial || unfinished;
	stall.cut = (stretch->partial && thread->joined_late) ||
		    (unfinished && end.at < tracer_reader_end_ns(stalls->reader));
	if (reading->longest.count < stalls->per_thread && !vec_push(&reading->longest, stall))
		return tracer_error_nomem();
	struct stall *slot = &reading->longest.items[place];
	memmove(slot + 1, slot, (reading->longest.count - 1 - place) * sizeof(*slot));
	*slot = stall;
	return NULL;
}

/* Python asks for the GIL with a deadline that is 5 ms ahead. */
static bool call_asks_for_gil(const struct stalls *stalls, const struct thread *thread,
			      const struct tracer_event *event)
{
	struct cursor deadline = cursor_of(event_bytes(event, event->syscall.detail));
	uint64_t seconds = cursor_u64(&deadline), nanoseconds = cursor_u64(&deadline);
	uint64_t ahead = seconds * SEC + nanoseconds - (event->time - event->syscall.duration_ns);
	if (deadline.failed || (int64_t)ahead > (int64_t)GIL_INTERVAL_NS ||
	    (int64_t)ahead < -(int64_t)SEC)
		return false;
	code_for_each(stalls->reader, thread->last_stack, code)
		if (frame_flags_runtime(code.frame->flags) == RUNTIME_PYTHON)
			return true;
	return false;
}

static bool is_in_gil(const struct thread *thread, uint64_t address)
{
	return thread->gil && address - thread->gil + GIL_SIZE < 2 * GIL_SIZE;
}

/* A short wait has no stack, and one that hands the GIL over has no deadline. */
static bool call_awaits_gil(const struct stalls *stalls, struct thread *thread,
			    const struct tracer_event *event)
{
	static const char *const mark[] = { MARK_GIL_WAIT, NULL };
	uint64_t futex = event->syscall.arg0;
	if (is_in_gil(thread, futex))
		return true;
	if (!call_asks_for_gil(stalls, thread, event) &&
	    stack_match(stalls->reader, thread->wait_stack, mark) < 0)
		return false;
	thread->gil = futex;
	/* In a recording's first milliseconds, stacks have no frames of Python's to tell it by. */
	struct reading *worker = &thread->readings[STYLE_WORKER];
	if (is_in_gil(thread, thread->idled_in)) {
		worker->fits = false;
		worker->longest.count = 0;
	}
	return true;
}

static bool worker_idles(const struct stalls *stalls, struct thread *thread,
			 const struct tracer_event *event, unsigned traits, bool blocked)
{
	const struct event_syscall *call = &event->syscall;
	/* glibc's condition variables and semaphores use this operation; its mutexes do not. */
	if (traits & TRAIT_FUTEX)
		return (call->arg1 & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET &&
		       !call_awaits_gil(stalls, thread, event);
	return (traits & TRAIT_READS) && blocked && call_is_on_channel(stalls->reader, call);
}

static bool thread_is_go(const struct stalls *stalls, const struct thread *thread)
{
	return map_find(&stalls->go_processes, thread->task->process->index);
}

/* For where the trace has no goroutine to tell it by. */
static struct tracer_error *thread_note_runtime(struct stalls *stalls, const struct thread *thread,
						uint32_t stack)
{
	return stack_is_in_go(stalls->reader, stack) &&
			       !map_insert(&stalls->go_processes, thread->task->process->index)
		       ? tracer_error_nomem()
		       : NULL;
}

static bool thread_wait_is_parked(struct stalls *stalls, const struct thread *thread)
{
	if (!thread->wait_stack)
		return false;
	struct map_entry *known = map_insert(&stalls->parked, thread->wait_stack);
	if (!known)
		return stack_is_parked(stalls->reader, thread->wait_stack);
	if (!known->value)
		known->value = 1 + stack_is_parked(stalls->reader, thread->wait_stack);
	return known->value - 1;
}

/* A Go thread that turns to another goroutine has taken new work, and needs no call for that. */
static struct tracer_error *thread_follow_goroutine(struct stalls *stalls, struct thread *thread,
						    uint64_t goroutine, uint64_t from, uint64_t to)
{
	if (!goroutine)
		return NULL;
	if (!map_insert(&stalls->go_processes, thread->task->process->index))
		return tracer_error_nomem();
	struct reading *reading = &thread->readings[STYLE_EVENT_LOOP];
	if (thread->goroutine && thread->goroutine != goroutine) {
		TRY(stretch_end(stalls, thread, STYLE_EVENT_LOOP, thread->goroutine_seen, false));
		stretch_begin(&reading->stretch, thread_times(thread, from));
	}
	thread->goroutine = goroutine;
	thread->goroutine_seen = thread_times(thread, to);
	return NULL;
}

/* Gives the time blocked since the last call of this to the stack of the latest wait. */
static struct tracer_error *thread_settle(struct thread *thread, const struct event_syscall *call,
					  uint64_t time)
{
	uint64_t blocked = thread_times(thread, time).blocked;
	for (int style = 0; style < STYLE_COUNT; style++)
		TRY(stretch_add_blocked(&thread->readings[style].stretch, thread->wait_stack, call,
					blocked - thread->blocked_settled));
	thread->blocked_settled = blocked;
	thread->wait_stack = 0;
	return NULL;
}

static void thread_note_multiplexing(struct thread *thread)
{
	struct reading *reading = &thread->readings[STYLE_EVENT_LOOP];
	size_t kept = 0;
	thread->multiplexes = true;
	vec_for_each(&reading->longest, stall)
		if (!stall_was_idle(thread, stall))
			reading->longest.items[kept++] = *stall;
	reading->longest.count = kept;
}

/* A thread that takes one request at a time is not waiting for work until it has answered. */
static bool thread_is_engaged(const struct stalls *stalls, struct thread *thread)
{
	uint32_t pending = request_tracker_pending(&stalls->requests, thread->task->tid);
	if (pending > 1 && !thread->multiplexes)
		thread_note_multiplexing(thread);
	return pending && !thread->multiplexes;
}

static struct tracer_error *thread_syscall(struct stalls *stalls, struct thread *thread,
					   const struct tracer_event *event)
{
	const struct event_syscall *call = &event->syscall;
	unsigned traits = syscall_info_or_opaque((uint32_t)call->nr)->traits;
	uint64_t entry = call->flags & SYSCALL_BEGAN_EARLIER
				 ? 0
				 : event->time - MIN(call->duration_ns, event->time);
	TRY(thread_follow_goroutine(stalls, thread, call->goroutine, entry, event->time));
	struct thread_clock exit = thread_times(thread, event->time);
	bool slept = exit.blocked > thread->blocked_settled;
	bool parked = thread_wait_is_parked(stalls, thread) ||
		      (thread_is_go(stalls, thread) && go_call_is_parked(call));
	bool engaged = thread_is_engaged(stalls, thread);
	bool idle[STYLE_COUNT] = {
		parked || (!engaged && traits & TRAIT_IDLE),
		parked || (!engaged && worker_idles(stalls, thread, event, traits, slept)),
	};
	for (int style = 0; style < STYLE_COUNT; style++) {
		if (!idle[style])
			continue;
		if (entry)
			TRY(stretch_end(stalls, thread, style, thread_times(thread, entry), false));
		thread->readings[style].stretch.open = false;
	}
	TRY(thread_settle(thread, call, event->time));
	if (idle[STYLE_EVENT_LOOP])
		thread->goroutine = 0;
	if (idle[STYLE_WORKER])
		thread->idled_in = call->arg0;
	for (int style = 0; style < STYLE_COUNT; style++) {
		struct reading *reading = &thread->readings[style];
		if (idle[style]) {
			stretch_begin(&reading->stretch, exit);
			/* Being parked does not make a pool's thread an event loop. */
			reading->fits |= style == STYLE_WORKER || (traits & TRAIT_IDLE) ||
					 thread_is_go(stalls, thread);
			reading->stretch.open =
				!(call->flags & (SYSCALL_UNFINISHED | SYSCALL_NO_RETURN));
		}
		if (reading->stretch.open)
			TRY(stall_reads_add(&reading->stretch.reads, stalls->reader, event, slept));
	}
	return NULL;
}

static struct tracer_error *thread_sample(struct stalls *stalls, struct thread *thread,
					  const struct tracer_event *event)
{
	TRY(thread_follow_goroutine(stalls, thread, event->sample.goroutine, event->time,
				    event->time));
	TRY(thread_note_runtime(stalls, thread, (uint32_t)event->sample.stack));
	if (!sample_event_is_cpu(reader_string(stalls->reader, (uint32_t)event->sample.event)))
		return NULL;
	for (int style = 0; style < STYLE_COUNT; style++) {
		struct stretch *stretch = &thread->readings[style].stretch;
		if (stretch->open &&
		    !stack_weights_add(&stretch->samples, (uint32_t)event->sample.stack,
				       sample_weight(event)))
			return tracer_error_nomem();
	}
	return NULL;
}

static void thread_start(const struct stalls *stalls, struct thread *thread,
			 const struct tracer_event *event)
{
	thread->task = event->task;
	thread->joined_late = event->flags & EVENT_CHECKPOINT &&
			      event->time > tracer_reader_start_ns(stalls->reader);
	thread->history[0] =
		(struct thread_clock){ .at = event->time, .state = event->task->state };
	/* A new thread's start-up delays no request, but an old one may be in the middle of one. */
	for (int style = 0; style < STYLE_COUNT && event->kind == EVENT_thread; style++) {
		stretch_begin(&thread->readings[style].stretch, thread->history[0]);
		thread->readings[style].stretch.partial = true;
	}
}

/* The thread may have waited for work meanwhile. */
static void thread_forget_stretches(struct thread *thread)
{
	for (int style = 0; style < STYLE_COUNT; style++)
		thread->readings[style].stretch.open = false;
}

static struct tracer_error *thread_event(void *arg, void *state, const struct tracer_event *event)
{
	struct stalls *stalls = arg;
	struct thread *thread = state;
	TRY(request_tracker_apply(&stalls->requests, stalls->reader, event));
	if (!thread)
		return NULL;
	if (!thread->task)
		thread_start(stalls, thread, event);
	if (event->task->state != thread->history[thread->changes % HISTORY_LENGTH].state) {
		struct thread_clock now = thread_times(thread, event->time);
		now.state = event->task->state;
		now.is_preempted = event->kind == EVENT_switch_out && now.state == TASK_RUNNABLE;
		thread->history[++thread->changes % HISTORY_LENGTH] = now;
	}
	switch (event->kind) {
	case EVENT_syscall:
		if (event->syscall.flags & SYSCALL_FOLLOWS_THINNED)
			thread_forget_stretches(thread);
		return thread_syscall(stalls, thread, event);
	case EVENT_sample:
		return thread_sample(stalls, thread, event);
	case EVENT_wait:
		thread->wait_stack =
			stack_without_probe(stalls->reader, (uint32_t)event->wait.stack);
		thread->last_stack = thread->wait_stack ?: thread->last_stack;
		thread->blocked_in = (uint32_t)event->wait.syscall;
		return thread_note_runtime(stalls, thread, thread->wait_stack);
	case EVENT_switch_out:
		stalls->has_states = true;
		/* A preemption may come between a wait and the exit that brings its stack. */
		if (event->switch_out.state == TASK_BLOCKED)
			thread->blocked_in = (uint32_t)event->switch_out.syscall;
		return NULL;
	case EVENT_switch_in:
		return thread->blocked_in ? NULL : thread_settle(thread, NULL, event->time);
	case EVENT_exec:
	case EVENT_exit:
	case EVENT_drop:
	case EVENT_thinned_syscalls:
	case EVENT_thinned_switches:
		thread_forget_stretches(thread);
		return NULL;
	default:
		return NULL;
	}
}

/* A trace that was cut short has no event for the syscall that a thread is still in. */
static struct tracer_error *thread_finish(struct stalls *stalls, struct thread *thread,
					  enum style style)
{
	const struct thread_clock *last = &thread->history[thread->changes % HISTORY_LENGTH];
	unsigned idle = style == STYLE_WORKER ? TRAIT_FUTEX | TRAIT_READS : TRAIT_IDLE;
	if (thread_is_go(stalls, thread))
		idle |= TRAIT_FUTEX | TRAIT_SLEEP;
	if (thread_is_engaged(stalls, thread))
		idle = 0;
	if (last->state == TASK_BLOCKED &&
	    (syscall_has(thread->blocked_in - 1, idle) || thread_wait_is_parked(stalls, thread)))
		return stretch_end(stalls, thread, style, *last, false);
	uint64_t end = reader_reached_ns(stalls->reader);
	TRY(thread_settle(thread, NULL, end));
	return stretch_end(stalls, thread, style, thread_times(thread, end), true);
}

static struct tracer_error *thread_end(void *arg, void *state, const struct task *task)
{
	struct stalls *stalls = arg;
	struct thread *thread = state;
	enum style style =
		thread->readings[STYLE_EVENT_LOOP].fits ? STYLE_EVENT_LOOP : STYLE_WORKER;
	if (!thread->readings[style].fits)
		return NULL;
	if (task->state != TASK_GONE)
		TRY(thread_finish(stalls, thread, style));
	vec_for_each(&thread->readings[style].longest, stall) {
		stall_add_row(stall, stalls->reader, task, stalls->rows);
		stalls->any_cut |= stall->cut;
	}
	return NULL;
}

struct tracer_error *stalls_analyse(struct tracer_reader *reader, size_t per_thread,
				    struct rows *rows)
{
	static const struct thread_ops ops = {
		.kinds = WAIT_KINDS | REQUEST_KINDS | KIND_BIT(EVENT_fork) | KIND_BIT(EVENT_exec) |
			 KIND_BIT(EVENT_syscall) | KIND_BIT(EVENT_thinned_syscalls) |
			 KIND_BIT(EVENT_sample),
		.keeps = KEEP_IDS | KEEP_STATES,
		.reads_on = true,
		.state_size = sizeof(struct thread),
		.event = thread_event,
		.end = thread_end,
		.deinit = thread_deinit,
	};
	stall_rows_init(rows);
	scoped(stalls_deinit) struct stalls stalls = { reader, per_thread, rows,
						       source_was_recorded(reader, "sched") };
	TRY(threads_walk(reader, &ops, &stalls));
	rows_settle(rows);
	if (stalls.any_cut)
		rows_note(rows,
			  "Some stalls reach beyond what was read, and are longer than shown; "
			  "a wider --from and --to finds their ends.");
	return rows_error(rows);
}
