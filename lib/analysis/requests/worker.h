/* For the tracker alone: which of its open requests a thread is at, and the time that they get. */
#pragma once

#include "analysis/requests/tracker.h"

#define NO_ID UINT32_MAX

/* Some of a thread's time. */
struct stretch_times {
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
	struct stretch_times stretch; /* Since it last turned to something, and not yet charged. */
	/* What the responses of one call share. */
	uint64_t answered_at;
	struct stretch_times answered;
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

/* The event's thread, brought up to its time. NULL if there is none, or memory runs out. */
struct worker *worker_update(struct request_tracker *tracker, const struct tracer_event *event);
/* Frees it if the thread has exited and has no open request. */
void worker_release(struct request_tracker *tracker, struct worker *worker);
/* Charges the stretch to the current requests, which then no longer are. */
void worker_turn(struct request_tracker *tracker, struct worker *worker, enum request_role role);
void worker_turn_to(struct request_tracker *tracker, struct worker *worker, uint32_t id);
/* Adds the request to its open ones, and turns to it. */
void worker_take(struct request_tracker *tracker, struct worker *worker, uint32_t id);
/* Charges the request its last stretch, and takes it from its worker, which may be freed. */
void worker_give_up(struct request_tracker *tracker, uint32_t id, uint64_t time);
/* A thread with nothing current has been preparing the responses that it now sends. */
void worker_answer(struct request_tracker *tracker, struct worker *worker,
		   struct request_span *span);
/* A thread that goes to wait for work is done with what it was at, unless that is all it has. */
void worker_sleep(struct request_tracker *tracker, struct worker *worker, uint32_t syscall);
/* The one request that the thread is serving, or NO_ID. */
uint32_t worker_serves(const struct worker *worker, bool may_have_turned);
