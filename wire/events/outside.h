/* Kinds 116-127: causes outside the process. A duration ends at the event's time. */
#pragma once

/* clang-format off */
#define OUTSIDE_EVENTS(X) \
	/* \
	 * The thread was runnable for long. The rival had the CPU at a random moment of that time. \
	 * affinity has a bit for each of the first 64 CPUs. \
	 */ \
	X(116, cpu_wait, F(UINT, duration_ns) F(UINT, rival) F(UINT, rival_pid) \
			 F(STRING, rival_comm) F(UINT, allowed_cpus) F(ADDR, affinity)) \
	/* The thread was runnable, and its cgroup had used up its CPU time for the period. */ \
	X(117, throttle, F(STRING, cgroup) F(UINT, duration_ns) F(UINT, quota_ns) \
			 F(UINT, period_ns)) \
	/* The thread had to free memory. Without a cgroup, it was the machine that had run short. */ \
	X(118, reclaim, F(STRING, cgroup) F(UINT, limit_bytes) F(UINT, duration_ns) F(UINT, pages)) \
	/* The process was killed for lack of memory. The cgroup is one that has reached its limit. */ \
	X(119, oom_kill, F(STRING, cgroup) F(UINT, limit_bytes) F(UINT, peak_bytes)) \
	/* The page fault in which the thread has just waited for I/O was in this file. */ \
	X(120, page_in, F(STRING, file)) \
	/* A lock that the thread asked for is held. It waits for it, or its call fails. */ \
	X(121, file_lock, F(STRING, file) F(UINT, type) F(UINT, waits) F(UINT, holder) \
			  F(UINT, holder_pid) F(STRING, holder_comm)) \
	/* \
	 * A segment was sent again, after timeout_ns if a timer did it; with an error, a connection \
	 * attempt failed instead. The event's tid is 0, and thread is one that used the socket. \
	 */ \
	X(122, tcp_retry, F(STRING, peer) F(DELTA, thread) F(UINT, connecting) F(UINT, timeout_ns) \
			  F(UINT, error)) \
	/* \
	 * The thread accepted from a queue that was full, or has turned connections away, since the \
	 * last accept duration_ns ago. \
	 */ \
	X(123, accept_queue, F(STRING, socket) F(UINT, backlog) F(UINT, drops) F(UINT, duration_ns)) \
	/* The process is in a container, or with an empty name no longer. The event's tid is 0. */ \
	X(124, container, F(STRING, name) F(STRING, runtime) F(STRING, id) F(STRING, cgroup)) \
	/* At the end or a snapshot: count connections have long been waiting on this TCP socket. */ \
	X(125, pending_socket, F(STRING, socket) F(UINT, state) F(UINT, count) F(UINT, duration_ns))
/* clang-format on */

/* Who a rival or a holder is. Only the first two have a pid and a name. */
enum party_type {
	PARTY_UNKNOWN,
	PARTY_TARGET,
	PARTY_TASK,
	PARTY_OTHER,  /* A task that the client may not know of. */
	PARTY_NOBODY, /* The CPU was idle; or the process that took the lock has ended. */
};

enum file_lock_type {
	FILE_LOCK_FLOCK,
	FILE_LOCK_POSIX,
	FILE_LOCK_OFD,
};

/* A shorter wait for a CPU is the ordinary price of a wake-up, and has no event. */
#define CPU_WAIT_LEAST_NS 500000

enum pending_state {
	PENDING_FIRST_ANSWER, /* It was accepted, and has received data but never sent any. */
	PENDING_ANSWER,	      /* It was accepted, and has received data since it last sent some. */
	PENDING_PEER,	      /* It connected, and has sent data since it last received some. */
	PENDING_ACCEPT,	      /* It listens, and its queue is not empty. */
};

/* A socket that has been so for less has no event. */
#define PENDING_LEAST_NS 250000000
