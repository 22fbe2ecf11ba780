/*
 * Peers that were slow to answer. Where the protocol is known, its requests are timed. Where it is
 * not, a thread awaits an answer if it waits on a socket that it connected, and has just written to
 * or needs for a request of its own. A process that a request runs is a peer too.
 */
#include "analysis/findings/costs.h"
#include "analysis/findings/pending.h"
#include "base/map_owned.h"
#include "syscall/table.h"
#include "text/units.h"

/* Quicker answers are a healthy peer's, unless one request needs so many that they add up. */
#define SLOW_ANSWER_NS (20 * MSEC)
#define SLOW_SERIES_NS (100 * MSEC)
/* From this length on, a GET that no request waits for may be meant to wait. */
#define LONG_POLL_NS SEC

/* The members of a cost's user[]. Its key is the peer's text and whether it is in the background.
 */
enum {
	PEER,
	SOCKET,
	ASKED,	   /* The name of its slowest request. */
	IN_SERIES, /* The most quick ones that one request made. */
	BACKGROUND = 1,
};

/* The quick requests that an open one has made. The last stands for them. */
struct series {
	uint64_t total_ns, count;
	struct request_span last;
	uint32_t stack;
};

struct peers {
	struct costs costs;
	struct map series; /* By the serial of the server's request. */
	struct map served; /* By pid: how long its requests were blocked. */
	struct map
		last_stacks; /* By tid: where those that outlived the range awaited a response. */
};

struct peer_thread {
	uint32_t written; /* The socket of its last write, until it reads from it. */
	uint32_t stack;	  /* Of its last wait, unless that was an event loop's. */
	uint64_t wait_end_ns;
	struct wait_span for_client; /* Its last long wait for a client, outside a request. */
};

static const struct rule slow_peer_rule;

static void peers_deinit(void *state)
{
	struct peers *peers = state;
	costs_deinit(&peers->costs);
	map_free_all(&peers->series);
	map_deinit(&peers->served);
	map_deinit(&peers->last_stacks);
}

static struct tracer_error *peer_event(struct diagnosis *diagnosis, void *state, void *own,
				       const struct tracer_event *event)
{
	struct peer_thread *thread = own;
	if (!thread || !event->syscall.file || event->syscall.ret <= 0)
		return NULL;
	unsigned traits = syscall_info_or_opaque((uint32_t)event->syscall.nr)->traits;
	if (traits & TRAIT_WRITES && diagnosis_connection(diagnosis, event->syscall.file))
		thread->written = (uint32_t)event->syscall.file;
	else if (traits & TRAIT_READS && thread->written == event->syscall.file)
		thread->written = 0;
	return NULL;
}

/* One wait for a peer. A string that is not known is 0. */
struct answer {
	const char *peer;
	uint32_t socket, asked;
	bool in_background;
	struct wait_span span;
};

static struct tracer_error *peer_charge(struct peers *peers, const struct answer *answer,
					struct cost **ret)
{
	const struct wait_span *span = &answer->span;
	struct cost *cost = *ret =
		costs_get(&peers->costs, (uintptr_t)answer->peer << 1 | answer->in_background);
	if (!cost)
		return tracer_error_nomem();
	if (span->end_ns - span->start_ns > cost->longest_ns) {
		cost->user[PEER] = (uintptr_t)answer->peer;
		cost->user[SOCKET] = answer->socket;
		cost->user[ASKED] = answer->asked;
	}
	return cost_add(cost, span->task, span->start_ns, span->end_ns, span->weight_ns,
			span->stack);
}

/* Without its port, which differs from one connection to the next. */
static const char *client_name(struct diagnosis *diagnosis, uint32_t socket)
{
	const char *peer = socket_peer(diagnosis, socket), *port = strrchr(peer, ':');
	bool is_unix = !strncmp(peer, "UNIX:", strlen("UNIX:"));
	return is_unix || !port
		       ? diagnosis_printf(diagnosis, "a local client")
		       : diagnosis_printf(diagnosis, "a client at %.*s", (int)(port - peer), peer);
}

/* For its output through a pipe, or for its exit. */
static bool waits_for_process(const struct wait_span *span)
{
	return span->waker_pid && span->waker_pid != span->task->pid && !span->futex &&
	       !span->reason && *span->waker_comm;
}

static struct tracer_error *peer_wait(struct diagnosis *diagnosis, void *state, void *own,
				      const struct wait_span *span)
{
	struct peers *peers = state;
	struct peer_thread *thread = own;
	if (!span->weight_ns || span->claimed || !span->syscall)
		return NULL;
	bool in_loop = strstr(syscall_info_or_opaque(span->syscall - 1)->name, "epoll");
	thread->stack = in_loop ? 0 : span->stack;
	thread->wait_end_ns = span->end_ns;
	uint32_t tid = span->task->tid, socket = span->polled_file ?: span->file;
	struct connection *connection = diagnosis_connection(diagnosis, socket);
	/* On one machine, the sender's own system call wakes the receiver. */
	if (connection && !*connection->peer_comm && span->waker_pid &&
	    span->waker_pid != span->task->pid) {
		connection->peer_pid = span->waker_pid;
		memcpy(connection->peer_comm, span->waker_comm, COMM_SIZE);
	}
	const struct request_span *owed = diagnosis_request(diagnosis, tid, ROLE_SERVER);
	struct purpose purpose = diagnosis_purpose(diagnosis, span);
	struct answer answer = { NULL, socket, 0, !owed, *span };
	bool for_child = owed && purpose.kind == PURPOSE_CHILD;
	if (!for_child && (in_loop || span->end_ns - span->start_ns < SLOW_ANSWER_NS ||
			   diagnosis_request(diagnosis, tid, ROLE_CLIENT)))
		return NULL;
	if (for_child) {
		answer.peer = diagnosis_printf(diagnosis, "a child process");
		answer.socket = 0;
		answer.span.stack = purpose.callers;
	} else if (connection && connection->accepted && !owed) {
		thread->for_client = *span;
		return NULL;
	} else if (connection && connection->accepted) {
		answer.peer = client_name(diagnosis, socket);
	} else if (connection && (owed || socket == thread->written)) {
		answer.peer = socket_peer(diagnosis, socket);
	} else if (!connection && owed && waits_for_process(span)) {
		answer.peer = diagnosis_printf(diagnosis, "a process, %s", span->waker_comm);
	} else {
		return NULL;
	}
	struct cost *cost;
	TRY(peer_charge(peers, &answer, &cost));
	cost_note_request(cost, span->end_ns - span->start_ns, owed);
	return NULL;
}

/* The span's task is NULL if the thread has ended. */
static struct answer answer_of(struct diagnosis *diagnosis, const struct request_span *request,
			       uint64_t length_ns, uint32_t stack)
{
	const struct model *model = reader_model(diagnosis->reader);
	uint64_t end_ns = MIN(request->end_ns, diagnosis->to_ns);
	uint64_t start_ns = MAX(end_ns - MIN(end_ns, length_ns), diagnosis->from_ns);
	return (struct answer){
		diagnosis_printf(diagnosis, "%s", reader_string(diagnosis->reader, request->peer)),
		request->socket,
		request->name,
		!request->parent,
		{ model_task(model, request->tid) ?: model_task(model, request->pid), start_ns,
		  end_ns, end_ns - MIN(start_ns, end_ns), .stack = stack },
	};
}

/* A thread that waits for one client is idle, unless another's request lies unread meanwhile. */
static struct tracer_error *queue_explain(struct diagnosis *diagnosis, struct peers *peers,
					  const struct request_span *request)
{
	struct peer_thread *thread = diagnosis_thread(diagnosis, &slow_peer_rule, request->tid);
	struct wait_span span = thread ? thread->for_client : (struct wait_span){ 0 };
	uint32_t socket = span.polled_file ?: span.file;
	span.start_ns = MAX(span.start_ns, request->start_ns);
	if (!socket || socket == request->socket || span.end_ns < span.start_ns + SLOW_ANSWER_NS)
		return NULL;
	thread->for_client.end_ns = 0;
	span.weight_ns = span.end_ns - span.start_ns;
	struct cost *cost;
	return peer_charge(peers,
			   &(struct answer){ client_name(diagnosis, socket), socket, .span = span },
			   &cost);
}

static struct tracer_error *served_note(struct diagnosis *diagnosis, struct peers *peers,
					const struct request_span *request)
{
	struct map_entry *served = map_insert(&peers->served, request->pid);
	if (!served)
		return tracer_error_nomem();
	served->value += request->blocked_ns;
	TRY(queue_explain(diagnosis, peers, request));
	scoped_free struct series *series = map_get(&peers->series, request->serial);
	if (!series)
		return NULL;
	map_remove(&peers->series, request->serial);
	if (series->total_ns < MAX(SLOW_SERIES_NS, request_duration(request) / 2))
		return NULL;
	struct answer answer = answer_of(diagnosis, &series->last, series->total_ns, series->stack);
	struct cost *cost;
	if (!answer.span.task)
		return NULL;
	TRY(peer_charge(peers, &answer, &cost));
	cost->user[IN_SERIES] = MAX(cost->user[IN_SERIES], series->count);
	cost_note_request(cost, series->total_ns, request);
	return NULL;
}

static struct tracer_error *peer_thread_end(struct diagnosis *diagnosis, void *state, void *own,
					    const struct task *task)
{
	const struct peer_thread *thread = own;
	const struct request_span *awaited = diagnosis_request(diagnosis, task->tid, ROLE_CLIENT);
	if (!awaited || thread->wait_end_ns <= awaited->start_ns)
		return NULL;
	struct map_entry *last = map_insert(&((struct peers *)state)->last_stacks, task->tid);
	if (last)
		last->value = thread->stack;
	return last ? NULL : tracer_error_nomem();
}

static struct tracer_error *peer_request(struct diagnosis *diagnosis, void *state,
					 const struct request_span *request)
{
	struct peers *peers = state;
	if (request->role == ROLE_SERVER)
		return served_note(diagnosis, peers, request);
	if (request->flags & REQUEST_LONG_POLL)
		return NULL;
	/* An answer that lay unread, or a sender without a CPU, is no fault of the peer's. */
	uint64_t length = request->blocked_ns;
	const struct peer_thread *thread =
		request->goroutine ? NULL
				   : diagnosis_thread(diagnosis, &slow_peer_rule, request->tid);
	uint32_t stack = thread && thread->wait_end_ns > request->start_ns ? thread->stack : 0;
	const struct map_entry *last = map_find(&peers->last_stacks, request->tid);
	if (last && request->unanswered)
		stack = (uint32_t)last->value;
	if (length >= SLOW_ANSWER_NS) {
		struct answer answer = answer_of(diagnosis, request, length, stack);
		struct cost *cost;
		if (!answer.span.task)
			return NULL;
		TRY(peer_charge(peers, &answer, &cost));
		const struct request_span *owed = request_tracker_oldest(
			&diagnosis->requests, request->tid, ROLE_SERVER, NULL);
		cost_note_request(cost, length,
				  owed && owed->serial == request->parent ? owed : NULL);
	} else if (request->parent) {
		struct series *series =
			map_get_zeroed(&peers->series, request->parent, sizeof(*series));
		if (!series)
			return tracer_error_nomem();
		*series = (struct series){ series->total_ns + length, series->count + 1, *request,
					   stack ?: series->stack };
	}
	return NULL;
}

static struct tracer_error *peer_report(struct diagnosis *diagnosis, const struct cost *cost)
{
	const struct tracer_reader *reader = diagnosis->reader;
	const struct connection *connection = diagnosis_connection(diagnosis, cost->user[SOCKET]);
	const char *process = "", *asked = "", *code = "";
	if (connection && connection->peer_pid)
		process =
			diagnosis_printf(diagnosis, " (%s%spid %u)", connection->peer_comm,
					 *connection->peer_comm ? ", " : "", connection->peer_pid);
	if (cost->user[IN_SERIES])
		asked = diagnosis_printf(diagnosis,
					 " to answer up to %s requests in a row, such as %s",
					 human_count(cost->user[IN_SERIES]).text,
					 reader_string(reader, (uint32_t)cost->user[ASKED]));
	else if (cost->user[ASKED])
		asked = diagnosis_printf(diagnosis, " to answer %s",
					 reader_string(reader, (uint32_t)cost->user[ASKED]));
	if (cost_stack(diagnosis, cost))
		code = diagnosis_printf(diagnosis, ", in %s", cost_code(diagnosis, cost));
	struct finding finding =
		finding_of_cost("slow_peer", *asked ? "report requests" : "report waits", cost);
	bool may_poll = cost->key & BACKGROUND && cost->longest_ns >= LONG_POLL_NS &&
			!strncmp(reader_string(reader, (uint32_t)cost->user[ASKED]), "GET ",
				 strlen("GET "));
	return finding_add(
		diagnosis, &finding, "%s waited %s for %s%s%s%s%s%s", cost_who(diagnosis, cost),
		cost_time(diagnosis, cost), (const char *)cost->user[PEER], process, asked, code,
		cost_serving(diagnosis, cost), may_poll ? "; a long poll would look the same" : "");
}

/* What a server asks for itself matters only if its own requests waited as long. */
static bool is_harmless(const struct peers *peers, const struct cost *cost)
{
	const struct map_entry *served = map_find(&peers->served, cost->pid);
	return cost->pid ? served && served->value < cost->total_ns / 2 : peers->served.count;
}

static struct tracer_error *peer_finish(struct diagnosis *diagnosis, void *state)
{
	struct peers *peers = state;
	vec_for_each(&peers->costs.all, cost) {
		if (!(cost->key & BACKGROUND))
			continue;
		uint64_t key = cost->key & ~(uint64_t)BACKGROUND;
		bool serves_too = map_find(&peers->costs.indexes, key);
		if (serves_too)
			TRY(cost_merge(costs_get(&peers->costs, key), cost));
		if (serves_too || is_harmless(peers, cost))
			cost_deinit(cost);
	}
	vec_for_each(&peers->costs.all, cost)
		if (cost->total_ns)
			TRY(peer_report(diagnosis, cost));
	return NULL;
}

static const struct rule slow_peer_rule = {
	.needs = KIND_BIT(EVENT_socket),
	.state_size = sizeof(struct peers),
	.thread_size = sizeof(struct peer_thread),
	.kinds = KIND_BIT(EVENT_syscall),
	.unfiltered = true,
	.event = peer_event,
	.wait = peer_wait,
	.request = peer_request,
	.thread_end = peer_thread_end,
	.finish = peer_finish,
	.deinit = peers_deinit,
};
REGISTER(rules, slow_peer_rule);
