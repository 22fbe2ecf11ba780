#include "analysis/requests/tracker.h"

#include <fnmatch.h>

#include "base/map_owned.h"
#include "query/walk.h"
#include "syscall/table.h"

#define NO_ID UINT32_MAX

/* Some of a thread's time. */
struct stretch {
	uint64_t from;
	uint64_t running, runnable;
	uint64_t longest_wait;
	uint32_t longest_wait_syscall;
};

/* A thread's open requests in one role. */
struct workload {
	uint32_t oldest, newest, count;
	/* What it is working on: `batch` requests, from `current` on, that came in one call. */
	uint32_t current, batch;
	struct stretch stretch; /* Since it last turned to something, and not yet charged. */
	/* What the responses of one call share. */
	uint64_t answered_at;
	struct stretch answered;
};

struct worker {
	uint32_t tid;
	enum task_state state;
	uint32_t syscall; /* 1 + the number of the one that it last slept in. */
	uint64_t since;
	bool exited;
	bool is_idle; /* It has gone to wait for work. */
	struct workload roles[ROLE_COUNT];
};

struct open_request {
	struct request_span span;
	struct worker *worker; /* NULL if the id is free. */
	uint32_t older, newer, parent_id;
	bool is_current;
};

static void worker_advance(struct worker *worker, uint64_t time)
{
	uint64_t elapsed = time - MIN(time, worker->since);
	worker->since = time;
	for (struct workload *work = worker->roles; work < worker->roles + ROLE_COUNT; work++) {
		struct stretch *stretch = &work->stretch;
		if (worker->state == TASK_RUNNING) {
			stretch->running += elapsed;
		} else if (worker->state == TASK_RUNNABLE) {
			stretch->runnable += elapsed;
		} else if (worker->is_idle && !work->batch) {
			stretch->from = time;
		} else if (elapsed > stretch->longest_wait) {
			stretch->longest_wait = elapsed;
			stretch->longest_wait_syscall = worker->syscall;
		}
	}
}

static void span_charge(struct request_tracker *tracker, struct request_span *span,
			const struct worker *worker, const struct stretch *stretch)
{
	span->running_ns += stretch->running;
	span->runnable_ns += stretch->runnable;
	if (stretch->longest_wait > span->longest_wait_ns) {
		span->longest_wait_ns = stretch->longest_wait;
		span->longest_wait_syscall = stretch->longest_wait_syscall;
	}
	const struct request_receiver *receiver = &tracker->receiver;
	if (receiver->stretch && !tracker->error)
		tracker->error =
			receiver->stretch(receiver->arg, span, worker->tid,
					  MAX(stretch->from, span->start_ns), worker->since);
}

/* Charges the stretch to the current requests, which then no longer are. */
static void worker_turn(struct request_tracker *tracker, struct worker *worker,
			enum request_role role)
{
	struct workload *work = &worker->roles[role];
	for (uint32_t id = work->current; work->batch; work->batch--) {
		struct open_request *request = &tracker->requests.items[id];
		span_charge(tracker, &request->span, worker, &work->stretch);
		request->is_current = false;
		id = request->newer;
	}
	work->stretch = (struct stretch){ worker->since };
}

static void worker_turn_to(struct request_tracker *tracker, struct worker *worker, uint32_t id)
{
	struct open_request *request = &tracker->requests.items[id];
	worker_turn(tracker, worker, request->span.role);
	worker->roles[request->span.role].current = id;
	worker->roles[request->span.role].batch = 1;
	request->is_current = true;
}

static void worker_release(struct request_tracker *tracker, struct worker *worker)
{
	if (!worker->exited || worker->roles[ROLE_SERVER].count || worker->roles[ROLE_CLIENT].count)
		return;
	map_remove(&tracker->threads, worker->tid);
	free(worker);
}

static void request_link(struct request_tracker *tracker, struct worker *worker, uint32_t id)
{
	struct open_request *all = tracker->requests.items, *request = &all[id];
	struct workload *work = &worker->roles[request->span.role];
	request->worker = worker;
	request->newer = NO_ID;
	request->older = work->count++ ? work->newest : NO_ID;
	*(request->older == NO_ID ? &work->oldest : &all[request->older].newer) = id;
	work->newest = id;
	if (request->older != NO_ID && all[request->older].is_current &&
	    all[request->older].span.seen_ns == request->span.seen_ns) {
		request->is_current = true;
		work->batch++;
	} else {
		worker_turn_to(tracker, worker, id);
	}
}

static void request_unlink(struct request_tracker *tracker, uint32_t id, uint64_t time)
{
	struct open_request *all = tracker->requests.items, *request = &all[id];
	struct worker *worker = take_ptr(request->worker);
	struct workload *work = &worker->roles[request->span.role];
	worker_advance(worker, time);
	if (request->is_current) {
		span_charge(tracker, &request->span, worker, &work->stretch);
		request->is_current = false;
		work->current = work->current == id ? request->newer : work->current;
		if (!--work->batch)
			work->stretch = (struct stretch){ time };
	}
	*(request->older == NO_ID ? &work->oldest : &all[request->older].newer) = request->newer;
	*(request->newer == NO_ID ? &work->newest : &all[request->newer].older) = request->older;
	work->count--;
	worker_release(tracker, worker);
}

static uint64_t goroutine_key(const struct request_span *span)
{
	return span->goroutine ^ (uint64_t)span->pid << 42;
}

static bool goroutine_enter(struct request_tracker *tracker, const struct request_span *span,
			    uint32_t id)
{
	struct map_entry *process = map_insert(&tracker->go_processes, span->pid);
	struct map_entry *goroutine = map_insert(&tracker->goroutines, goroutine_key(span));
	if (process)
		process->value = (process->value + (1ULL << 32)) ^ id;
	if (goroutine)
		goroutine->value = id;
	return process && goroutine;
}

static void request_remove(struct request_tracker *tracker, uint32_t id, uint64_t time)
{
	const struct request_span *span = &tracker->requests.items[id].span;
	request_unlink(tracker, id, time);
	if (!span->goroutine || span->role != ROLE_SERVER)
		return;
	struct map_entry *entry = map_find(&tracker->goroutines, goroutine_key(span));
	if (entry && entry->value == id)
		map_remove(&tracker->goroutines, entry->key);
	if ((entry = map_find(&tracker->go_processes, span->pid)))
		entry->value = (entry->value - (1ULL << 32)) ^ id;
}

static bool id_is_open(const struct request_tracker *tracker, uint64_t id)
{
	return id < tracker->requests.count && tracker->requests.items[id].worker;
}

/* The one request that the thread is serving, or NO_ID. */
static uint32_t worker_serves(const struct worker *worker, bool may_have_turned)
{
	const struct workload *serving = &worker->roles[ROLE_SERVER];
	if (serving->count == 1)
		return serving->oldest;
	return serving->batch == 1 && !may_have_turned ? serving->current : NO_ID;
}

/* An event loop sends once the connection stands, which is after it has read other requests. */
static uint32_t connect_take(struct request_tracker *tracker, uint32_t socket)
{
	const struct map_entry *entry = map_find(&tracker->connects, socket);
	if (!entry)
		return NO_ID;
	uint64_t id = entry->value % REQUEST_ID_LIMIT, serial = entry->value / REQUEST_ID_LIMIT;
	map_remove(&tracker->connects, socket);
	return id_is_open(tracker, id) && tracker->requests.items[id].span.serial == serial ? id
											    : NO_ID;
}

/* The server's request that a client's is made for, or NO_ID. */
static uint32_t parent_find(struct request_tracker *tracker, const struct worker *worker,
			    const struct request_span *child)
{
	uint32_t connected_for = connect_take(tracker, child->socket);
	if (!child->goroutine)
		return connected_for != NO_ID
			       ? connected_for
			       : worker_serves(worker, child->flags & REQUEST_AFTER_POLL);
	const struct map_entry *entry = map_find(&tracker->goroutines, goroutine_key(child));
	if (entry)
		return (uint32_t)entry->value;
	/* Go's HTTP client writes from a goroutine of its own. */
	entry = map_find(&tracker->go_processes, child->pid);
	return entry && entry->value >> 32 == 1 ? (uint32_t)entry->value : NO_ID;
}

static uint64_t time_before(uint64_t time, uint64_t microseconds)
{
	return time - MIN(time / USEC, microseconds) * USEC;
}

static struct tracer_error *start_apply(struct request_tracker *tracker, struct worker *worker,
					const struct tracer_reader *reader,
					const struct tracer_event *event)
{
	const struct event_request_start *start = &event->request_start;
	uint64_t began = time_before(event->time, start->elapsed_us);
	if (!vec_ensure(&tracker->requests, start->id + 1))
		return tracer_error_nomem();
	struct open_request *request = &tracker->requests.items[start->id];
	struct request_span *span = &request->span;
	request->parent_id = NO_ID;
	*span = (struct request_span){
		.serial = ++tracker->serial,
		.protocol = start->protocol,
		.role = start->role,
		.flags = (uint32_t)start->flags,
		.name = (uint32_t)start->name,
		.socket = (uint32_t)start->socket,
		.peer = (uint32_t)start->peer,
		.pid = event->pid,
		.tid = event->tid,
		.goroutine = start->goroutine,
		.selected = reader_selects_task(reader, event->task) &&
			    reader_selects_cpu(reader, event->cpu),
		.start_ns = time_before(began, start->queued_us),
		.seen_ns = event->time,
	};
	span->queued_ns = began - span->start_ns;
	/* What has already elapsed is the end of the thread's stretch, such as the call that sent
	 * it. */
	const struct stretch *stretch = &worker->roles[span->role].stretch;
	span->running_ns = MIN(event->time - began, stretch->running);
	span->runnable_ns = MIN(event->time - began - span->running_ns, stretch->runnable);
	if (span->role == ROLE_CLIENT) {
		request->parent_id = parent_find(tracker, worker, span);
		if (request->parent_id != NO_ID)
			span->parent = tracker->requests.items[request->parent_id].span.serial;
	} else {
		worker_turn(tracker, worker, ROLE_CLIENT);
	}
	request_link(tracker, worker, (uint32_t)start->id);
	if (span->role == ROLE_SERVER && span->goroutine &&
	    !goroutine_enter(tracker, span, (uint32_t)start->id))
		return tracer_error_nomem();
	return NULL;
}

static uint64_t time_take(uint64_t *from, uint64_t wanted)
{
	uint64_t taken = MIN(*from, wanted);
	*from -= taken;
	return taken;
}

/* unread_ns: how long a client left the response in its socket, mostly while busy elsewhere. */
static struct tracer_error *span_hand_over(const struct request_tracker *tracker,
					   struct request_span *span, uint64_t unread_ns)
{
	span->end_ns = MAX(span->end_ns, span->start_ns + span->queued_ns);
	span->blocked_ns = request_duration(span) - span->queued_ns;
	span->queued_ns += time_take(&span->blocked_ns, unread_ns);
	unread_ns -= time_take(&span->runnable_ns, unread_ns);
	time_take(&span->running_ns, unread_ns);
	span->running_ns = time_take(&span->blocked_ns, span->running_ns);
	span->runnable_ns = time_take(&span->blocked_ns, span->runnable_ns);
	const struct request_receiver *receiver = &tracker->receiver;
	return receiver->end ? receiver->end(receiver->arg, span) : NULL;
}

/* A thread with nothing current has been preparing the responses that it now sends. */
static void answer_charge(struct request_tracker *tracker, struct worker *worker,
			  struct request_span *span)
{
	struct workload *work = &worker->roles[span->role];
	if (work->batch)
		return;
	if (work->answered_at != worker->since)
		work->answered = work->stretch;
	work->answered_at = worker->since;
	work->stretch = (struct stretch){ worker->since };
	span_charge(tracker, span, worker, &work->answered);
}

/* With its child's answer, the work on the parent goes on. A goroutine's, on whichever thread. */
static void parent_resume(struct request_tracker *tracker, struct worker *worker,
			  const struct open_request *child)
{
	const struct open_request *parent = &tracker->requests.items[child->parent_id];
	if (!parent->worker || parent->span.serial != child->span.parent)
		return;
	if (parent->worker == worker && !parent->is_current) {
		worker_turn_to(tracker, worker, child->parent_id);
	} else if (parent->worker != worker && parent->span.goroutine) {
		request_unlink(tracker, child->parent_id, worker->since);
		request_link(tracker, worker, child->parent_id);
	}
}

static struct tracer_error *end_apply(struct request_tracker *tracker, struct worker *worker,
				      const struct tracer_reader *reader,
				      const struct tracer_event *event)
{
	const struct event_request_end *end = &event->request_end;
	struct open_request *request = &tracker->requests.items[end->id];
	struct request_span *span = &request->span;
	if (worker && !end->ago_us) {
		answer_charge(tracker, worker, span);
		if (span->parent)
			parent_resume(tracker, worker, request);
	}
	request_remove(tracker, (uint32_t)end->id, event->time);
	span->end_tid = event->tid;
	span->end_ns = time_before(event->time, end->ago_us);
	span->outcome = MIN(end->outcome, OUTCOME_UNCERTAIN);
	span->status = (uint32_t)end->status;
	if (span->end_ns < reader_from_ns(reader))
		return NULL;
	return span_hand_over(tracker, span, MIN(end->queued_us, UINT32_MAX) * USEC);
}

/* A thread that goes to wait for work is done with what it was at, unless that is all it has. */
static void worker_sleep(struct request_tracker *tracker, struct worker *worker, uint32_t syscall)
{
	worker->syscall = syscall;
	if (!(worker->is_idle = syscall_has(syscall - 1, TRAIT_IDLE | TRAIT_FUTEX)))
		return;
	for (enum request_role role = 0; role < ROLE_COUNT; role++) {
		const struct workload *work = &worker->roles[role];
		if (!work->batch || work->batch != work->count ||
		    tracker->requests.items[work->current].span.goroutine)
			worker_turn(tracker, worker, role);
	}
}

/* The event's thread, brought up to its time. NULL if there is none, or memory runs out. */
static struct worker *worker_update(struct request_tracker *tracker,
				    const struct tracer_event *event)
{
	struct worker *worker = map_get(&tracker->threads, event->tid);
	if (!worker && event->task) {
		if (!(worker = map_get_zeroed(&tracker->threads, event->tid, sizeof(*worker))))
			return NULL;
		worker->tid = event->tid;
		worker->since = event->time;
		for (size_t role = 0; role < ROLE_COUNT; role++)
			worker->roles[role].stretch.from = event->time;
	}
	if (!worker)
		return NULL;
	worker_advance(worker, event->time);
	worker->state = event->task ? event->task->state : TASK_UNKNOWN;
	/* A thread that has not been switched since the attach. */
	if (worker->state == TASK_UNKNOWN)
		worker->state = TASK_RUNNING;
	worker->exited = event->kind == EVENT_exit || event->kind == EVENT_drop;
	return worker;
}

static struct tracer_error *thread_event_apply(struct request_tracker *tracker,
					       const struct tracer_reader *reader,
					       const struct tracer_event *event)
{
	const struct event_request_start *start = &event->request_start;
	bool starts = event->kind == EVENT_request_start;
	if (starts && (start->id >= REQUEST_ID_LIMIT || start->role >= ROLE_COUNT ||
		       start->protocol >= PROTOCOL_COUNT))
		return NULL;
	/* Its end was in a damaged part of the trace. */
	if (starts && id_is_open(tracker, start->id))
		request_remove(tracker, (uint32_t)start->id, event->time);
	struct worker *worker = worker_update(tracker, event);
	if (event->kind == EVENT_request_end && id_is_open(tracker, event->request_end.id))
		return end_apply(tracker, worker, reader, event);
	if (!worker)
		return event->task ? tracer_error_nomem() : NULL;
	if (starts)
		return start_apply(tracker, worker, reader, event);
	if (event->kind == EVENT_switch_out && worker->state == TASK_BLOCKED)
		worker_sleep(tracker, worker, (uint32_t)event->switch_out.syscall);
	worker_release(tracker, worker);
	return NULL;
}

static struct tracer_error *value_set(struct map *map, uint64_t key, uint64_t value)
{
	struct map_entry *entry = map_insert(map, key);
	if (!entry)
		return tracer_error_nomem();
	entry->value = value;
	return NULL;
}

static struct tracer_error *socket_apply(struct request_tracker *tracker,
					 const struct tracer_event *event)
{
	const struct event_socket *socket = &event->socket;
	const struct worker *connector =
		socket->flags & SOCKET_CONNECTING ? map_get(&tracker->threads, event->tid) : NULL;
	uint32_t id = connector ? worker_serves(connector, false) : NO_ID;
	if (id != NO_ID)
		TRY(value_set(&tracker->connects, socket->name,
			      tracker->requests.items[id].span.serial * REQUEST_ID_LIMIT + id));
	return socket->peer_pid ? value_set(&tracker->peer_pids, socket->name, socket->peer_pid)
				: NULL;
}

struct tracer_error *request_tracker_apply(struct request_tracker *tracker,
					   const struct tracer_reader *reader,
					   const struct tracer_event *event)
{
	if (!(REQUEST_TRACKER_KINDS & KIND_BIT(event->kind)))
		return NULL;
	if (event->kind == EVENT_socket)
		return socket_apply(tracker, event);
	if (event->kind != EVENT_unfollowed)
		return thread_event_apply(tracker, reader, event) ?: take_ptr(tracker->error);
	if (event->unfollowed.reason < UNFOLLOWED_REASON_COUNT &&
	    event->time >= reader_from_ns(reader))
		tracker->unfollowed[event->unfollowed.reason] += event->unfollowed.count;
	return NULL;
}

struct tracer_error *request_tracker_finish(struct request_tracker *tracker, uint64_t time)
{
	for (uint32_t id = 0; id < tracker->requests.count; id++) {
		struct request_span *span = &tracker->requests.items[id].span;
		if (!id_is_open(tracker, id))
			continue;
		request_remove(tracker, id, time);
		span->unanswered = true;
		span->end_ns = time;
		TRY(span_hand_over(tracker, span, 0));
	}
	return take_ptr(tracker->error);
}

void request_tracker_deinit(struct request_tracker *tracker)
{
	vec_deinit(&tracker->requests);
	map_free_all(&tracker->threads);
	map_deinit(&tracker->goroutines);
	map_deinit(&tracker->go_processes);
	map_deinit(&tracker->peer_pids);
	map_deinit(&tracker->connects);
	tracer_error_destroy(take_ptr(tracker->error));
}

const struct request_span *request_tracker_oldest(const struct request_tracker *tracker,
						  uint32_t tid, enum request_role role,
						  uint32_t *count)
{
	const struct worker *worker = map_get(&tracker->threads, tid);
	uint32_t open = worker ? worker->roles[role].count : 0;
	if (count)
		*count = open;
	return open ? &tracker->requests.items[worker->roles[role].oldest].span : NULL;
}

uint32_t request_tracker_pending(const struct request_tracker *tracker, uint32_t tid)
{
	uint32_t most = 0, count;
	for (enum request_role role = 0; role < ROLE_COUNT; role++) {
		const struct request_span *oldest =
			request_tracker_oldest(tracker, tid, role, &count);
		if (oldest && !oldest->goroutine && !(oldest->flags & REQUEST_LONG_POLL))
			most = MAX(most, count);
	}
	return most;
}

uint32_t request_tracker_peer_pid(const struct request_tracker *tracker, uint32_t socket)
{
	const struct map_entry *entry = map_find(&tracker->peer_pids, socket);
	return entry ? (uint32_t)entry->value : 0;
}

struct tracker_walk {
	struct request_tracker *tracker;
	const struct tracer_reader *reader;
};

static struct tracer_error *walk_event(void *arg, const struct tracer_event *event)
{
	struct tracker_walk *walk = arg;
	return request_tracker_apply(walk->tracker, walk->reader, event);
}

struct tracer_error *request_tracker_walk(struct request_tracker *tracker,
					  struct tracer_reader *reader)
{
	struct tracker_walk walk = { tracker, reader };
	reader_keep_only(reader, KEEP_IDS | KEEP_STATES);
	TRY(events_for_each_unfiltered(reader, REQUEST_TRACKER_KINDS, walk_event, &walk));
	return request_tracker_finish(tracker, reader_to_ns(reader));
}

struct tracer_error *requests_walk(struct tracer_reader *reader,
				   const struct request_receiver *receiver)
{
	scoped_request_tracker tracker = { *receiver };
	return request_tracker_walk(&tracker, reader);
}

bool request_name_matches(const char *glob, const char *name)
{
	return !strcmp(glob, name) || !fnmatch(glob, name, 0);
}

bool request_is_selected(const struct tracer_reader *reader, const struct request_span *request)
{
	const char *glob = reader_request_glob(reader);
	return request->selected &&
	       (!glob || request_name_matches(glob, reader_string(reader, request->name)));
}
