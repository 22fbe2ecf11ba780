/* One time that something outside its process held a thread up, from an event or from a wait. */
#pragma once

#include "analysis/latency/waits.h"

/* The kinds that holdup_of_event() knows. */
#define HOLDUP_KINDS                                                                     \
	(KIND_BIT(EVENT_cpu_wait) | KIND_BIT(EVENT_throttle) | KIND_BIT(EVENT_reclaim) | \
	 KIND_BIT(EVENT_oom_kill) | KIND_BIT(EVENT_tcp_retry) | KIND_BIT(EVENT_accept_queue))

struct holdup {
	enum reason reason;
	const struct task *task; /* Only while the event or the wait is at hand. */
	uint32_t pid;
	bool of_process;	   /* As a whole; the task is any of its threads. */
	char program[COMM_SIZE];   /* The process's name. */
	uint64_t start_ns, end_ns; /* Cut to the range. */
	uint64_t weight_ns;	   /* The time that it stands for. */
	uint32_t stack;
	uint32_t subject; /* A string: the file, the cgroup, the peer or the socket. */
	struct party party;
	/* A quota with its period; bytes; a backlog; or the number of CPUs with their mask. */
	uint64_t limit, period_ns, affinity;
	uint64_t amount; /* Connections dropped, or a victim's peak bytes. */
};

/* False if it is none, or the reader's filter leaves it out. */
bool holdup_of_event(const struct tracer_reader *reader, const struct tracer_event *event,
		     struct holdup *ret);
bool holdup_of_wait(const struct tracer_reader *reader, const struct wait_span *span,
		    struct holdup *ret);

/* Whether it waited for a CPU and may not use all of the machine's. */
bool holdup_is_confined(const struct tracer_reader *reader, const struct holdup *holdup);
/* Appends "20.0 ms every 100 ms", "64.0 MiB", "backlog 5" or "CPUs 0-3 of 8"; or nothing. */
void holdup_put_limit(struct buf *out, const struct tracer_reader *reader,
		      const struct holdup *holdup);
