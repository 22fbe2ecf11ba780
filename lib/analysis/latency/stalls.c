/*
 * What counts as waiting for work depends on the thread. An event loop waits in epoll and its
 * like, and a sleep or a blocking read inside it is a stall. A worker waits on a condition
 * variable or in a read of its socket. Both readings are followed at once, and the first one holds
 * for every thread that it fits.
 */
#include "analysis/latency/stalls.h"

#include <linux/futex.h>

#include "analysis/latency/stack_weights.h"
#include "analysis/latency/waits.h"
#include "query/walk.h"
#include "syscall/table.h"

#define HISTORY_LENGTH 16
#define REQUEST_DATA_LIMIT 64

enum style {
	STYLE_EVENT_LOOP,
	STYLE_WORKER,
	STYLE_COUNT,
};

/* A thread's time in each state up to a moment. */
struct times {
	uint64_t at, running, runnable, blocked;
	enum task_state state; /* From then on. */
};

struct request {
	uint64_t time, bytes;
	uint32_t syscall; /* 1 + the number, or 0 if there was no read. */
	uint32_t file;
	int fd;
	char data[REQUEST_DATA_LIMIT];
};

struct stall {
	uint64_t start, duration, running, runnable, blocked;
	uint32_t stack;
	bool partial, cut; /* cut: the trace has more of it than was read. */
	struct request request;
};

struct stretch {
	bool open, partial; /* partial: it began before the reading did. */
	bool fits;	    /* The thread has waited for work in this style. */
	struct times start;
	struct map samples, waits;
	/* Of several reads, the one that the most time followed. */
	struct request request, last_read;
	uint64_t request_span;
	VEC(struct stall) longest; /* The longest first. */
};

struct thread {
	const struct task *task; /* NULL before its first event. */
	bool joined_late;	 /* That was in a checkpoint after the trace's start. */
	/* A syscall is seen when it ends, and the times at its start are looked up here. */
	struct times history[HISTORY_LENGTH];
	uint64_t changes;
	uint32_t blocked_in; /* 1 + the number of the syscall of its last wait, or 0. */
	uint32_t wait_stack;
	uint64_t blocked_settled; /* How much of its blocked time has gone to stacks. */
	struct stretch stretches[STYLE_COUNT];
};

struct stalls {
	struct tracer_reader *reader;
	size_t per_thread;
	struct rows *rows;
	bool any_cut; /* By where reading began or stopped, rather than by the trace. */
};

static const struct column columns[] = {
	{ "duration_ns", "Stall", CELL_DURATION },
	{ "start_ns", "At", CELL_TIME },
	{ "pid", NULL, CELL_ID },
	{ "tid", "TID", CELL_ID },
	{ "comm", "Thread", CELL_TEXT },
	{ "running_ns", "Running", CELL_DURATION },
	{ "runnable_ns", "Runnable", CELL_DURATION },
	{ "blocked_ns", "Blocked", CELL_DURATION },
	{ "partial", NULL, CELL_FLAG },
	{ "read", "Began with", CELL_TEXT },
	{ "read_ns", NULL, CELL_TIME },
	{ "stack", "mostly in", CELL_STACK },
	{ 0 },
};

static void thread_deinit(void *state)
{
	struct thread *thread = state;
	for (int style = 0; style < STYLE_COUNT; style++) {
		map_deinit(&thread->stretches[style].samples);
		map_deinit(&thread->stretches[style].waits);
		vec_deinit(&thread->stretches[style].longest);
	}
}

static struct times thread_times(const struct thread *thread, uint64_t time)
{
	uint64_t change = thread->changes;
	while (change && thread->changes - change < HISTORY_LENGTH - 1 &&
	       thread->history[change % HISTORY_LENGTH].at > time)
		change--;
	struct times times = thread->history[change % HISTORY_LENGTH];
	if (time <= times.at)
		return times;
	*(times.state == TASK_BLOCKED	 ? &times.blocked
	  : times.state == TASK_RUNNABLE ? &times.runnable
					 : &times.running) += time - times.at;
	times.at = time;
	return times;
}

static void stretch_begin(struct stretch *stretch, struct times start)
{
	if (stretch->samples.count)
		map_deinit(&stretch->samples);
	if (stretch->waits.count)
		map_deinit(&stretch->waits);
	stretch->open = true;
	stretch->partial = false;
	stretch->start = start;
	stretch->request.syscall = stretch->last_read.syscall = 0;
	stretch->request_span = 0;
}

static void stretch_weigh_read(struct stretch *stretch, uint64_t until)
{
	if (!stretch->last_read.syscall || until < stretch->last_read.time + stretch->request_span)
		return;
	stretch->request = stretch->last_read;
	stretch->request_span = until - stretch->last_read.time;
}

static void stretch_read(struct stretch *stretch, const struct tracer_event *event)
{
	stretch_weigh_read(stretch, event->time);
	struct request *read = &stretch->last_read;
	read->time = event->time;
	read->bytes = event->syscall.ret;
	read->syscall = (uint32_t)event->syscall.nr + 1;
	read->file = (uint32_t)event->syscall.file;
	read->fd = (int)event->syscall.arg0;
	bytes_to_string(event_bytes(event, event->syscall.data), read->data, sizeof(read->data));
}

static struct tracer_error *stretch_end(struct stalls *stalls, struct thread *thread,
					enum style style, struct times end, bool unfinished)
{
	struct stretch *stretch = &thread->stretches[style];
	const struct times *start = &stretch->start;
	if (!stretch->open || end.at <= start->at)
		return NULL;
	size_t place = stretch->longest.count;
	while (place && stretch->longest.items[place - 1].duration < end.at - start->at)
		place--;
	if (place >= stalls->per_thread || end.at < reader_from_ns(stalls->reader) ||
	    start->at > reader_to_ns(stalls->reader) ||
	    !reader_selects_task(stalls->reader, thread->task))
		return NULL;

	stretch_weigh_read(stretch, end.at);
	struct stall stall = {
		.start = start->at,
		.duration = end.at - start->at,
		.running = end.running - start->running,
		.runnable = end.runnable - start->runnable,
		.blocked = end.blocked - start->blocked,
		.partial = stretch->partial || unfinished,
		.cut = (stretch->partial && thread->joined_late) ||
		       (unfinished && end.at < tracer_reader_end_ns(stalls->reader)),
		.request = stretch->request,
	};
	bool asleep = stall.blocked > stall.running || !stretch->samples.count;
	TRY(stack_weights_dominant(asleep && stretch->waits.count ? &stretch->waits
								  : &stretch->samples,
				   stalls->reader, &stall.stack));
	if (stretch->longest.count < stalls->per_thread && !vec_push(&stretch->longest, stall))
		return tracer_error_nomem();
	struct stall *slot = &stretch->longest.items[place];
	memmove(slot + 1, slot, (stretch->longest.count - 1 - place) * sizeof(*slot));
	*slot = stall;
	return NULL;
}

static bool reads_requests(const struct stalls *stalls, const struct event_syscall *call)
{
	const char *file = reader_string(stalls->reader, (uint32_t)call->file);
	return file[0] != '/' || !strncmp(file, "/dev/", strlen("/dev/"));
}

static bool worker_idles(const struct stalls *stalls, const struct event_syscall *call,
			 unsigned traits, bool blocked)
{
	/* glibc's condition variables and semaphores use this operation; its mutexes do not. */
	if (traits & TRAIT_FUTEX)
		return (call->arg1 & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
	return (traits & TRAIT_READS) && blocked && reads_requests(stalls, call);
}

/* Gives the time blocked since the last call of this to the stack of the latest wait. */
static struct tracer_error *thread_settle(struct thread *thread, uint64_t time)
{
	uint64_t blocked = thread_times(thread, time).blocked;
	for (int style = 0; style < STYLE_COUNT; style++)
		if (!stack_weights_add(&thread->stretches[style].waits, thread->wait_stack,
				       blocked - thread->blocked_settled))
			return tracer_error_nomem();
	thread->blocked_settled = blocked;
	thread->wait_stack = 0;
	return NULL;
}

static struct tracer_error *thread_syscall(struct stalls *stalls, struct thread *thread,
					   const struct tracer_event *event)
{
	const struct event_syscall *call = &event->syscall;
	unsigned traits = syscall_info_or_opaque((uint32_t)call->nr)->traits;
	struct times exit = thread_times(thread, event->time);
	bool idle[STYLE_COUNT] = {
		traits & TRAIT_IDLE,
		worker_idles(stalls, call, traits, exit.blocked > thread->blocked_settled),
	};
	uint64_t entry = call->flags & SYSCALL_BEGAN_EARLIER
				 ? 0
				 : event->time - MIN(call->duration_ns, event->time);
	for (int style = 0; style < STYLE_COUNT; style++)
		if (idle[style] && entry)
			TRY(stretch_end(stalls, thread, style, thread_times(thread, entry), false));
	TRY(thread_settle(thread, event->time));
	for (int style = 0; style < STYLE_COUNT; style++) {
		struct stretch *stretch = &thread->stretches[style];
		if (idle[style]) {
			stretch_begin(stretch, exit);
			stretch->fits = true;
			stretch->open = !(call->flags & (SYSCALL_UNFINISHED | SYSCALL_NO_RETURN));
		}
		if ((traits & TRAIT_READS) && (int64_t)call->ret > 0 &&
		    reads_requests(stalls, call))
			stretch_read(stretch, event);
	}
	return NULL;
}

static void thread_start(const struct stalls *stalls, struct thread *thread,
			 const struct tracer_event *event)
{
	thread->task = event->task;
	thread->joined_late = event->flags & EVENT_CHECKPOINT &&
			      event->time > tracer_reader_start_ns(stalls->reader);
	thread->history[0] = (struct times){ .at = event->time, .state = event->task->state };
	/* A new thread's start-up delays no request, but an old one may be in the middle of one. */
	for (int style = 0; style < STYLE_COUNT && event->kind == EVENT_thread; style++) {
		stretch_begin(&thread->stretches[style], thread->history[0]);
		thread->stretches[style].partial = true;
	}
}

static struct tracer_error *thread_event(void *arg, void *state, const struct tracer_event *event)
{
	struct stalls *stalls = arg;
	struct thread *thread = state;
	if (!thread)
		return NULL;
	if (!thread->task)
		thread_start(stalls, thread, event);
	if (event->task->state != thread->history[thread->changes % HISTORY_LENGTH].state) {
		struct times now = thread_times(thread, event->time);
		now.state = event->task->state;
		thread->history[++thread->changes % HISTORY_LENGTH] = now;
	}
	switch (event->kind) {
	case EVENT_syscall:
		return thread_syscall(stalls, thread, event);
	case EVENT_sample:
		for (int style = 0; style < STYLE_COUNT; style++)
			if (thread->stretches[style].open &&
			    !stack_weights_add(&thread->stretches[style].samples,
					       (uint32_t)event->sample.stack, 1))
				return tracer_error_nomem();
		return NULL;
	case EVENT_wait:
		thread->wait_stack =
			stack_without_probe(stalls->reader, (uint32_t)event->wait.stack);
		thread->blocked_in = (uint32_t)event->wait.syscall;
		return NULL;
	case EVENT_switch_out:
		/* A preemption may come between a wait and the exit that brings its stack. */
		if (event->switch_out.state == TASK_BLOCKED)
			thread->blocked_in = (uint32_t)event->switch_out.syscall;
		return NULL;
	case EVENT_switch_in:
		return thread->blocked_in ? NULL : thread_settle(thread, event->time);
	case EVENT_exec:
	case EVENT_exit:
	case EVENT_drop:
		for (int style = 0; style < STYLE_COUNT; style++)
			thread->stretches[style].open = false;
		return NULL;
	default:
		return NULL;
	}
}

/* A trace that was cut short has no event for the syscall that a thread is still in. */
static struct tracer_error *thread_finish(struct stalls *stalls, struct thread *thread,
					  enum style style)
{
	const struct times *last = &thread->history[thread->changes % HISTORY_LENGTH];
	unsigned idle = style == STYLE_WORKER ? TRAIT_FUTEX | TRAIT_READS : TRAIT_IDLE;
	if (last->state == TASK_BLOCKED && syscall_has(thread->blocked_in - 1, idle))
		return stretch_end(stalls, thread, style, *last, false);
	uint64_t end = reader_reached_ns(stalls->reader);
	TRY(thread_settle(thread, end));
	return stretch_end(stalls, thread, style, thread_times(thread, end), true);
}

static void stall_add_row(const struct stalls *stalls, const struct task *task,
			  const struct stall *stall, struct rows *rows)
{
	const struct request *request = &stall->request;
	scoped(buf_deinit) struct buf read = { 0 };
	if (request->syscall) {
		char buffer[SYSCALL_NAME_SIZE];
		buf_printf(&read, "%s(%d", syscall_name(request->syscall - 1, buffer), request->fd);
		if (request->file)
			buf_printf(&read, "<%s>", reader_string(stalls->reader, request->file));
		if (request->data[0])
			buf_printf(&read, ", \"%s\"%s", request->data,
				   strlen(request->data) < request->bytes ? "..." : "");
		buf_printf(&read, ") = %llu", (unsigned long long)request->bytes);
	}
	rows_add(rows, cell_number(stall->duration), cell_number(stall->start),
		 cell_number(task->pid), cell_number(task->tid), cell_text(task->comm),
		 cell_number(stall->running), cell_number(stall->runnable),
		 cell_number(stall->blocked), cell_number(stall->partial),
		 cell_text((const char *)read.data),
		 cell_number_if(request->syscall, request->time), cell_number(stall->stack));
}

static struct tracer_error *thread_end(void *arg, void *state, const struct task *task)
{
	struct stalls *stalls = arg;
	struct thread *thread = state;
	enum style style =
		thread->stretches[STYLE_EVENT_LOOP].fits ? STYLE_EVENT_LOOP : STYLE_WORKER;
	if (!thread->stretches[style].fits)
		return NULL;
	if (task->state != TASK_GONE)
		TRY(thread_finish(stalls, thread, style));
	vec_for_each(&thread->stretches[style].longest, stall) {
		stall_add_row(stalls, task, stall, stalls->rows);
		stalls->any_cut |= stall->cut;
	}
	return NULL;
}

struct tracer_error *stalls_analyse(struct tracer_reader *reader, size_t per_thread,
				    struct rows *rows)
{
	static const char *const order[] = { "duration_ns", "tid", NULL };
	static const struct thread_ops ops = {
		.kinds = WAIT_KINDS | KIND_BIT(EVENT_fork) | KIND_BIT(EVENT_exec) |
			 KIND_BIT(EVENT_syscall) | KIND_BIT(EVENT_sample),
		.keeps = KEEP_IDS | KEEP_STATES,
		.reads_on = true,
		.state_size = sizeof(struct thread),
		.event = thread_event,
		.end = thread_end,
		.deinit = thread_deinit,
	};
	rows_init(rows, columns);
	rows_order(rows, order);
	struct stalls stalls = { reader, per_thread, rows };
	TRY(threads_walk(reader, &ops, &stalls));
	rows_settle(rows);
	if (stalls.any_cut)
		rows_note(rows,
			  "Some stalls reach beyond what was read, and are longer than shown; "
			  "a wider --from and --to finds their ends.");
	return rows_error(rows);
}
