/*
 * Handlers that have not answered by the end. The other rules need to see a request come in, or to
 * see it answered. Here a handler is known by its framework's frames, or by the connections on
 * which the kernel says that an answer is overdue.
 */
#include "analysis/code.h"
#include "analysis/findings/costs.h"
#include "analysis/findings/pending.h"
#include "analysis/latency/parked.h"
#include "syscall/table.h"
#include "text/units.h"

#define LEAST_HANG_NS (400 * MSEC)

static const char *const go_handlers[] = { "net/http.serverHandler.ServeHTTP", NULL };
static const char *const go_clients[] = {
	"net/http.send",
	"database/sql.*",
	"google.golang.org/grpc.invoke",
	NULL,
};

enum hang_type {
	HANG_UNEXPLAINED,
	HANG_ASLEEP,
	HANG_ON_PEER,
};

static const char *const kinds[] = { "hang", "sleep", "slow_peer" };

/* The members of a cost's user[]. */
enum {
	TYPE,
	FILE_NAME,
	PID,	    /* Of one that hangs so. */
	IS_CERTAIN, /* It is known to be a handler. */
};

/* The last waits of a thread, as far back as they were all in one place. */
struct hang_thread {
	const struct task *task;
	uint64_t start_ns, end_ns;
	uint32_t stack, syscall, file;
	uint32_t written; /* The socket of its last write. */
	uint32_t request; /* The name of the one that it owes. */
	bool has_talked;  /* On a socket: the other rules then know what it serves and awaits. */
	bool has_woken;
};

/* Goroutines in one place, which has had some in every list since start_ns. */
struct hang_tasks {
	uint32_t pid, stack, state;
	uint64_t start_ns, end_ns, count;
};

struct hangs {
	struct pending_sockets pending;
	VEC(struct hang_thread) stuck;
	VEC(struct hang_tasks) tasks;
	struct map task_indexes;
	uint64_t list_ns, previous_list_ns;
	struct map explained; /* The pids whose slow requests the other rules have seen. */
	struct costs costs;
};

static const struct rule hang_rule;

static void hangs_deinit(void *state)
{
	struct hangs *hangs = state;
	pending_deinit(&hangs->pending);
	vec_deinit(&hangs->stuck);
	vec_deinit(&hangs->tasks);
	map_deinit(&hangs->task_indexes);
	map_deinit(&hangs->explained);
	costs_deinit(&hangs->costs);
}

static struct tracer_error *tasks_note(const struct diagnosis *diagnosis, struct hangs *hangs,
				       const struct tracer_event *event)
{
	uint32_t stack = (uint32_t)event->tasks.stack;
	if (event->time > diagnosis->to_ns || !reader_selects_event(diagnosis->reader, event))
		return NULL;
	if (event->time != hangs->list_ns) {
		hangs->previous_list_ns = hangs->list_ns;
		hangs->list_ns = event->time;
	}
	if (stack_match(diagnosis->reader, stack, go_handlers) < 0)
		return NULL;
	struct map_entry *index =
		map_insert(&hangs->task_indexes, (uint64_t)stack << 32 | event->pid);
	if (!index || !vec_ensure(&hangs->tasks, index->value ?: hangs->tasks.count + 1))
		return tracer_error_nomem();
	index->value = index->value ?: hangs->tasks.count;
	struct hang_tasks *tasks = &hangs->tasks.items[index->value - 1];
	bool goes_on = tasks->count && tasks->end_ns >= hangs->previous_list_ns;
	*tasks = (struct hang_tasks){
		event->pid,
		stack,
		(uint32_t)event->tasks.state,
		goes_on ? tasks->start_ns : event->time,
		event->time,
		event->tasks.count,
	};
	return NULL;
}

static struct tracer_error *hang_event(struct diagnosis *diagnosis, void *state, void *own,
				       const struct tracer_event *event)
{
	struct hangs *hangs = state;
	struct hang_thread *thread = own;
	if (event->kind == EVENT_syscall) {
		const struct event_syscall *call = &event->syscall;
		if (!thread || call->ret <= 0 || !diagnosis_connection(diagnosis, call->file))
			return NULL;
		unsigned traits = syscall_info_or_opaque((uint32_t)call->nr)->traits;
		if (traits & (TRAIT_READS | TRAIT_WRITES))
			*thread = (struct hang_thread){
				.written = traits & TRAIT_WRITES ? (uint32_t)call->file : 0,
				.has_talked = true,
			};
		return NULL;
	}
	if (event->kind == EVENT_pending_socket)
		return pending_add(&hangs->pending, diagnosis, event);
	return tasks_note(diagnosis, hangs, event);
}

static struct tracer_error *hang_wait(struct diagnosis *diagnosis, void *state, void *own,
				      const struct wait_span *span)
{
	struct hang_thread *thread = own;
	if (span->ender == ENDER_NOBODY && span->syscall == thread->syscall)
		thread->end_ns = span->end_ns;
	if (span->claimed || !span->weight_ns)
		return NULL;
	/* Without system calls, a thread may have answered between any two waits. */
	thread->has_woken = thread->stack == span->stack && span->ender != ENDER_TASK &&
			    diagnosis->kinds & KIND_BIT(EVENT_syscall);
	if (!thread->has_woken)
		thread->start_ns = span->start_ns;
	thread->end_ns = span->end_ns;
	thread->stack = span->reason || span->owner_tid || span->on_monitor ? 0 : span->stack;
	thread->syscall = span->syscall;
	thread->file = span->polled_file ?: span->file;
	return NULL;
}

static struct tracer_error *hang_request(struct diagnosis *diagnosis, void *state,
					 const struct request_span *request)
{
	struct hang_thread *thread = diagnosis_thread(diagnosis, &hang_rule, request->tid);
	if (thread)
		thread->has_talked = true;
	if (request->blocked_ns < PENDING_LEAST_NS ||
	    (request->role == ROLE_SERVER && request->unanswered))
		return NULL;
	return map_insert(&((struct hangs *)state)->explained, request->pid) ? NULL
									     : tracer_error_nomem();
}

static struct tracer_error *hang_thread_end(struct diagnosis *diagnosis, void *state, void *own,
					    const struct task *task)
{
	struct hangs *hangs = state;
	struct hang_thread *thread = own;
	if (task->state == TASK_GONE || !thread->stack || !thread->syscall ||
	    thread->end_ns < thread->start_ns + LEAST_HANG_NS ||
	    thread->end_ns + LEAST_HANG_NS / 2 < diagnosis->to_ns ||
	    diagnosis_request(diagnosis, task->tid, ROLE_CLIENT))
		return NULL;
	const struct request_span *owed = diagnosis_request(diagnosis, task->tid, ROLE_SERVER);
	if (owed ? owed->flags & REQUEST_LONG_POLL || owed->socket == thread->written
		 : thread->has_talked)
		return NULL;
	thread->task = task;
	thread->request = owed ? owed->name : 0;
	return vec_push(&hangs->stuck, *thread) ? NULL : tracer_error_nomem();
}

struct hang {
	enum hang_type type;
	uint32_t stack, file, request;
	uint64_t start_ns, end_ns, count;
	bool is_certain;
};

static struct tracer_error *hang_charge(struct diagnosis *diagnosis, struct hangs *hangs,
					const struct task *task, const struct hang *hang)
{
	const char *peer = hang->type == HANG_ON_PEER ? socket_peer(diagnosis, hang->file) : NULL;
	uint64_t key = hash_number(
		hash_number(code_telling_identity(diagnosis->reader, hang->stack)) + hang->type);
	struct cost *cost = costs_get(&hangs->costs, key ^ (uintptr_t)peer);
	if (!cost)
		return tracer_error_nomem();
	cost->user[TYPE] = hang->type;
	cost->user[FILE_NAME] = hang->file;
	cost->user[PID] = task->pid;
	cost->user[IS_CERTAIN] |= hang->is_certain;
	cost->request = hang->request ?: cost->request;
	return cost_add(cost, task, hang->start_ns, hang->end_ns,
			(hang->end_ns - hang->start_ns) * hang->count, hang->stack);
}

static struct tracer_error *thread_judge(struct diagnosis *diagnosis, struct hangs *hangs,
					 const struct hang_thread *thread)
{
	const struct tracer_reader *reader = diagnosis->reader;
	const struct task *task = thread->task;
	struct wait_span span = { task, .stack = thread->stack, .syscall = thread->syscall,
				  .in_request = true };
	struct purpose purpose = diagnosis_purpose(diagnosis, &span);
	const struct connection *socket = diagnosis_connection(diagnosis, thread->file);
	if (purpose.kind == PURPOSE_LOCK || (socket && socket->accepted) ||
	    stack_is_parked(reader, thread->stack))
		return NULL;
	struct hang hang = {
		purpose.kind == PURPOSE_SLEEP ? HANG_ASLEEP
		: socket		      ? HANG_ON_PEER
					      : HANG_UNEXPLAINED,
		purpose.callers,
		thread->file,
		thread->request,
		thread->start_ns,
		thread->end_ns,
		1,
		stack_is_in_handler(reader, thread->stack),
	};
	bool may_idle = !hang.type && syscall_has(thread->syscall - 1, TRAIT_IDLE);
	if (thread->request) {
		/* In a request that was seen, sleeps and peers have their own rules. */
		if (hang.type || (may_idle && !hang.is_certain))
			return NULL;
		hang.is_certain = true;
	}
	if (hang.is_certain)
		return hang_charge(diagnosis, hangs, task, &hang);

	struct pending_summary pending = pending_summarise(&hangs->pending, task->pid);
	bool is_main = task->tid == task->pid, is_alone = task->process->threads == 1;
	if (hang.type == HANG_ON_PEER) {
		const struct pending_socket *asked =
			pending_find(&hangs->pending, task->pid, thread->file);
		hang.is_certain =
			asked && pending.peer && asked->duration_ns <= pending.peer->duration_ns;
		if (!hang.is_certain && !(asked && is_main))
			return NULL;
	} else if (may_idle) {
		/* An event loop that asked a peer after a client had asked it. */
		if (!is_main || !pending.never_answered || !pending.peer)
			return NULL;
		hang = (struct hang){ HANG_ON_PEER, 0, pending.peer->name, 0, hang.start_ns,
				      hang.end_ns,  1 };
	} else if (is_alone) {
		if (!(hang.is_certain = pending.owed))
			return NULL;
	} else if (hang.type != HANG_ASLEEP || thread->has_woken || !pending.never_answered) {
		return NULL;
	}
	return hang_charge(diagnosis, hangs, task, &hang);
}

/* Handlers of WebSockets and of streams wait for good too, but they have sent something. */
static struct tracer_error *tasks_judge(struct diagnosis *diagnosis, struct hangs *hangs,
					const struct hang_tasks *tasks)
{
	const struct tracer_reader *reader = diagnosis->reader;
	const struct task *leader = model_task(reader_model(reader), tasks->pid);
	struct pending_summary pending = pending_summarise(&hangs->pending, tasks->pid);
	struct purpose purpose = diagnosis_purpose(
		diagnosis, &(struct wait_span){ .stack = tasks->stack, .in_request = true });
	if (!leader || !pending.owed || purpose.kind == PURPOSE_LOCK ||
	    tasks->end_ns != hangs->list_ns || tasks->end_ns < tasks->start_ns + LEAST_HANG_NS ||
	    map_find(&hangs->explained, tasks->pid))
		return NULL;
	struct hang hang = {
		HANG_UNEXPLAINED,
		purpose.callers,
		.start_ns = tasks->start_ns,
		tasks->end_ns,
		MIN(tasks->count, pending.owed),
		true,
	};
	bool asks = !strcmp(reader_string(reader, tasks->state), "IO wait") ||
		    stack_match(reader, tasks->stack, go_clients) >= 0;
	if (purpose.kind == PURPOSE_SLEEP) {
		hang.type = HANG_ASLEEP;
	} else if (asks && pending.peer) {
		hang.type = HANG_ON_PEER;
		hang.file = pending.peer->name;
	} else if (!pending.never_answered) {
		return NULL;
	}
	struct task process = *leader;
	process.tid = 0;
	return hang_charge(diagnosis, hangs, &process, &hang);
}

static struct tracer_error *hang_report(struct diagnosis *diagnosis, const struct hangs *hangs,
					const struct cost *cost)
{
	enum hang_type type = cost->user[TYPE];
	uint32_t file = (uint32_t)cost->user[FILE_NAME], pid = (uint32_t)cost->user[PID];
	const struct pending_socket *asked = pending_find(&hangs->pending, pid, file);
	const char *object = "", *code = "", *doubt = "";
	if (file)
		object = diagnosis_printf(diagnosis, type == HANG_ON_PEER ? " for %s" : " on %s",
					  socket_peer(diagnosis, file));
	if (asked)
		object = diagnosis_printf(diagnosis, "%s (silent for %s)", object,
					  human_duration(asked->duration_ns).text);
	if (cost_stack(diagnosis, cost))
		code = diagnosis_printf(diagnosis, " in %s", cost_code(diagnosis, cost));
	if (!cost->user[IS_CERTAIN])
		doubt = type == HANG_ON_PEER ? "; a long poll would look the same"
					     : "; it may not be this thread that owes it";
	const char *serving = cost->request	       ? cost_serving(diagnosis, cost)
			      : cost->user[IS_CERTAIN] ? ", inside a request"
						       : "";
	bool are_tasks = !cost->tid && hangs->tasks.count;
	struct finding finding =
		finding_of_cost(kinds[type], are_tasks ? "report tasks" : "report waits", cost);
	finding.is_effect = !cost->user[IS_CERTAIN] || type == HANG_UNEXPLAINED;
	return finding_add(
		diagnosis, &finding, "%s %s %s%s%s%s, and had not gone on by the end%s%s",
		are_tasks ? diagnosis_printf(diagnosis, "tasks of %s (pid %u)",
					     cost_process(diagnosis, cost), pid)
			  : cost_who(diagnosis, cost),
		type == HANG_ASLEEP ? "slept" : "waited", cost_time(diagnosis, cost), object, code,
		serving, pending_clients(diagnosis, pending_summarise(&hangs->pending, pid)),
		doubt);
}

static struct tracer_error *hang_finish(struct diagnosis *diagnosis, void *state)
{
	struct hangs *hangs = state;
	vec_for_each(&hangs->stuck, thread)
		TRY(thread_judge(diagnosis, hangs, thread));
	vec_for_each(&hangs->tasks, tasks)
		TRY(tasks_judge(diagnosis, hangs, tasks));
	costs_for_each(&hangs->costs, cost)
		TRY(hang_report(diagnosis, hangs, cost));
	return NULL;
}

static const struct rule hang_rule = {
	.needs = KIND_BIT(EVENT_wait),
	.state_size = sizeof(struct hangs),
	.thread_size = sizeof(struct hang_thread),
	.kinds = KIND_BIT(EVENT_syscall) | KIND_BIT(EVENT_tasks) | KIND_BIT(EVENT_pending_socket),
	.unfiltered = true,
	.event = hang_event,
	.wait = hang_wait,
	.request = hang_request,
	.thread_end = hang_thread_end,
	.finish = hang_finish,
	.deinit = hangs_deinit,
};
REGISTER(rules, hang_rule);
