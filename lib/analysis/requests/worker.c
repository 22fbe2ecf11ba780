#include "analysis/requests/worker.h"

#include "base/map_owned.h"
#include "syscall/table.h"

static void worker_advance(struct worker *worker, uint64_t time)
{
	uint64_t elapsed = time - MIN(time, worker->since);
	worker->since = time;
	for (struct workload *work = worker->roles; work < worker->roles + ROLE_COUNT; work++) {
		struct stretch_times *stretch = &work->stretch;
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
			const struct worker *worker, const struct stretch_times *stretch)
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

void worker_turn(struct request_tracker *tracker, struct worker *worker, enum request_role role)
{
	struct workload *work = &worker->roles[role];
	for (uint32_t id = work->current; work->batch; work->batch--) {
		struct open_request *request = &tracker->requests.items[id];
		span_charge(tracker, &request->span, worker, &work->stretch);
		request->is_current = false;
		id = request->newer;
	}
	work->stretch = (struct stretch_times){ worker->since };
}

void worker_turn_to(struct request_tracker *tracker, struct worker *worker, uint32_t id)
{
	struct open_request *request = &tracker->requests.items[id];
	worker_turn(tracker, worker, request->span.role);
	worker->roles[request->span.role].current = id;
	worker->roles[request->span.role].batch = 1;
	request->is_current = true;
}

void worker_release(struct request_tracker *tracker, struct worker *worker)
{
	if (!worker->exited || worker->roles[ROLE_SERVER].count || worker->roles[ROLE_CLIENT].count)
		return;
	map_remove(&tracker->threads, worker->tid);
	free(worker);
}

void worker_take(struct request_tracker *tracker, struct worker *worker, uint32_t id)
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

void worker_give_up(struct request_tracker *tracker, uint32_t id, uint64_t time)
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
			work->stretch = (struct stretch_times){ time };
	}
	*(request->older == NO_ID ? &work->oldest : &all[request->older].newer) = request->newer;
	*(request->newer == NO_ID ? &work->newest : &all[request->newer].older) = request->older;
	work->count--;
	worker_release(tracker, worker);
}

uint32_t worker_serves(const struct worker *worker, bool may_have_turned)
{
	const struct workload *serving = &worker->roles[ROLE_SERVER];
	if (serving->count == 1)
		return serving->oldest;
	return serving->batch == 1 && !may_have_turned ? serving->current : NO_ID;
}

void worker_answer(struct request_tracker *tracker, struct worker *worker,
		   struct request_span *span)
{
	struct workload *work = &worker->roles[span->role];
	if (work->batch)
		return;
	if (work->answered_at != worker->since)
		work->answered = work->stretch;
	work->answered_at = worker->since;
	work->stretch = (struct stretch_times){ worker->since };
	span_charge(tracker, span, worker, &work->answered);
}

void worker_sleep(struct request_tracker *tracker, struct worker *worker, uint32_t syscall)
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

struct worker *worker_update(struct request_tracker *tracker, const struct tracer_event *event)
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
