/*
 * Pairs the starts and ends of requests, and works out where each one's time went.
 *
 * A thread that serves one request at a time gives it all of its time. An event loop has many open,
 * so there a request gets the thread's time from when it is read until the loop turns to another or
 * sleeps, and from the loop's last sleep or response until its own response. The rest of its time
 * counts as blocked.
 *
 * An analysis that wants to know what a thread owes or awaits keeps a tracker, hands it the events
 * of REQUEST_TRACKER_KINDS, and asks request_tracker_oldest() between them.
 */
#pragma once

#include "reader/reader.h"

#define REQUEST_KINDS                                                                           \
	(KIND_BIT(EVENT_request_start) | KIND_BIT(EVENT_request_end) | KIND_BIT(EVENT_socket) | \
	 KIND_BIT(EVENT_unfollowed))
/* What the tracker needs to be given, unfiltered, from a reader with KEEP_IDS and KEEP_STATES. */
#define REQUEST_TRACKER_KINDS \
	(REQUEST_KINDS | MODEL_STATE_KINDS | KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop))

struct request_span {
	uint64_t serial; /* Counts from 1, the same in every pass over one range. */
	uint64_t parent; /* For a client's: the serial of the request it was made for, or 0. */
	enum request_protocol protocol;
	enum request_role role;
	uint32_t flags;		     /* enum request_flag */
	uint32_t name, socket, peer; /* Strings. */
	uint32_t pid, tid;	     /* Who read it, or sent it. */
	/* If set, it is this goroutine that owes or awaits, and the thread goes on to other work.
	 */
	uint64_t goroutine;
	bool selected;	   /* The reader's filter lets that thread through. */
	uint64_t start_ns; /* A server's includes the time that it was queued. */
	uint64_t seen_ns;  /* Of its request_start event. */
	/* The rest is final only once it has been handed to a request_fn. */
	bool unanswered; /* It was still open at end_ns, where reading ended. */
	uint32_t end_tid;
	uint64_t end_ns;
	enum request_outcome outcome;
	uint32_t status;
	uint64_t running_ns, runnable_ns, blocked_ns, queued_ns; /* They add up to its duration. */
	/* The longest wait of a thread that was at it, and 1 + that wait's syscall or 0. */
	uint64_t longest_wait_ns;
	uint32_t longest_wait_syscall;
};

typedef struct tracer_error *request_fn(void *arg, const struct request_span *request);

/* Both are optional. */
struct request_receiver {
	void *arg;
	request_fn *end;
	/* For each stretch of a thread's time that a request is charged with, before its end. */
	struct tracer_error *(*stretch)(void *arg, const struct request_span *request, uint32_t tid,
					uint64_t from, uint64_t to);
};

/* A zeroed one is ready. */
struct request_tracker {
	struct request_receiver receiver;
	uint64_t unfollowed[UNFOLLOWED_REASON_COUNT]; /* Within the reader's range. */
	/* Private. */
	VEC(struct open_request) requests; /* By id. */
	struct map threads;		   /* By tid. */
	struct map goroutines;		   /* The ids of the requests that they serve. */
	struct map go_processes;	   /* By pid: how many those are << 32 | their ids' xor. */
	struct map peer_pids;		   /* By a socket's name. */
	struct map connects; /* By the same: the serial << 16 | the id of the request it is for. */
	uint64_t serial;
	struct tracer_error *error;
};

#define scoped_request_tracker scoped(request_tracker_deinit) struct request_tracker

/* Ignores events of other kinds. */
struct tracer_error *request_tracker_apply(struct request_tracker *tracker,
					   const struct tracer_reader *reader,
					   const struct tracer_event *event);
/* Hands over those that are still open, as unanswered. */
struct tracer_error *request_tracker_finish(struct request_tracker *tracker, uint64_t time);
void request_tracker_deinit(struct request_tracker *tracker);

/*
 * The oldest open request that the thread has read (ROLE_SERVER: it owes a response) or sent
 * (ROLE_CLIENT: it awaits one), or NULL. It lasts until the next event. count may be NULL.
 */
const struct request_span *request_tracker_oldest(const struct request_tracker *tracker,
						  uint32_t tid, enum request_role role,
						  uint32_t *count);
/*
 * How many responses the thread itself owes or awaits, whichever is more. Those of its goroutines
 * do not count, nor any if the oldest only waits for news.
 */
uint32_t request_tracker_pending(const struct request_tracker *tracker, uint32_t tid);
/* The process at the other end of a request's socket, or of a wait's file; 0 if it is unknown. */
uint32_t request_tracker_peer_pid(const struct request_tracker *tracker, uint32_t socket);

/* One pass over the range. The requests that end before it are left out. */
struct tracer_error *request_tracker_walk(struct request_tracker *tracker,
					  struct tracer_reader *reader);
/* The same with a tracker of its own. */
struct tracer_error *requests_walk(struct tracer_reader *reader,
				   const struct request_receiver *receiver);

/* A name may well have a star or brackets in it, so it is first taken as it is. */
bool request_name_matches(const char *glob, const char *name);
/* Whether the reader's filter has it: its thread, and its name. */
bool request_is_selected(const struct tracer_reader *reader, const struct request_span *request);

static inline uint64_t request_duration(const struct request_span *request)
{
	return request->end_ns - request->start_ns;
}

static inline bool request_is_error(const struct request_span *request)
{
	return request->outcome == OUTCOME_FAILED || request->outcome == OUTCOME_ABORTED;
}

static inline const char *request_role_name(enum request_role role)
{
	return role == ROLE_SERVER ? "server" : "client";
}
