/* The parts of waits_walk(), for a pass that follows more than waits. */
#pragma once

#include "analysis/latency/waits.h"
#include "analysis/requests/tracker.h"

#define RECENT_WAITS 4
#define DEPARTED_LIMIT 256

struct past_wait {
	uint64_t start, end;
	struct wait_party cause;
};

/* What a thread's wake-ups say about it. */
struct waker {
	uint32_t tid;
	char comm[COMM_SIZE];
	struct past_wait recent[RECENT_WAITS];
};

struct sleeper {
	const struct task *task;
	bool blocked;
	uint64_t since;
	uint32_t syscall;
	struct event_wait ongoing; /* one_in is 0 until the wait in progress has been described. */
	/* A stack is taken as the syscall returns, after every wait inside it. */
	VEC(struct wait_span) unexplained;
	VEC(struct wait_span) faulted; /* A page's file is known once the page is there. */
	struct blocking blocking;
	uint64_t refused_at; /* When it was refused this lock; 0 if it has woken since. */
	struct event_file_lock refused;
	struct past_wait recent[RECENT_WAITS];
	uint32_t recent_count;
};

struct wait_walk {
	struct tracer_reader *reader;
	uint64_t from, to;
	/* By tid, as far as it fits: a thread wakes its parent or its joiner after its exit event.
	 */
	struct waker departed[DEPARTED_LIMIT];
	const struct wait_receiver *receiver;
	const struct request_tracker *requests; /* Optional. */
};

void wait_walk_init(struct wait_walk *walk, struct tracer_reader *reader,
		    const struct wait_receiver *receiver, const struct request_tracker *requests);

/*
 * For a struct thread_ops with WAIT_KINDS, KEEP_IDS and KEEP_STATES. arg is the wait_walk, and each
 * thread's state starts with a struct sleeper.
 */
struct tracer_error *sleeper_event(void *arg, void *state, const struct tracer_event *event);
struct tracer_error *sleeper_end(void *arg, void *state, const struct task *task);
void sleeper_deinit(void *state);
