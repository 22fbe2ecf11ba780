#include "analysis/requests/tracker.h"

#include <fnmatch.h>

#include "analysis/requests/worker.h"
#include "base/map_owned.h"
#include "query/walk.h"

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
	worker_give_up(tracker, id, time);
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
	const struct stretch_times *stretch = &worker->roles[span->role].stretch;
	span->running_ns = MIN(event->time - began, stretch->running);
	span->runnable_ns = MIN(event->time - began - span->running_ns, stretch->runnable);
	if (span->role == ROLE_CLIENT) {
		request->parent_id = parent_find(tracker, worker, span);
		if (request->parent_id != NO_ID)
			span->parent = tracker->requests.items[request->parent_id].span.serial;
	} else {
		worker_turn(tracker, worker, ROLE_CLIENT);
	}
	worker_take(tracker, worker, (uint32_t)start->id);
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
		worker_give_up(tracker, child->parent_id, worker->since);
		worker_take(tracker, worker, child->parent_id);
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
		worker_answer(tracker, worker, span);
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
