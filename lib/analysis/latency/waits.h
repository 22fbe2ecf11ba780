/* The times that threads spent blocked: where, who ended each, and who caused it. */
#pragma once

#include "analysis/latency/reasons.h"
#include "query/rows.h"

#define WAIT_KINDS                                                                         \
	(KIND_BIT(EVENT_thread) | KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop) |            \
	 KIND_BIT(EVENT_switch_in) | KIND_BIT(EVENT_switch_out) | KIND_BIT(EVENT_wakeup) | \
	 KIND_BIT(EVENT_wait) | KIND_BIT(EVENT_file_lock) | KIND_BIT(EVENT_page_in) |      \
	 KIND_BIT(EVENT_thinned_switches))

enum wait_ender {
	ENDER_UNKNOWN, /* No wake-up was recorded. */
	ENDER_NOBODY,  /* Still asleep at the end. */
	ENDER_TASK,
	ENDER_OTHER,
	ENDER_INTERRUPT,
};

struct wait_party {
	uint32_t tid; /* 0 unless it is a task. */
	uint32_t stack;
};

struct wait_span {
	const struct task *task;   /* It lasts as long as the thread. */
	uint64_t start_ns, end_ns; /* Cut to the window. */
	/* The blocked time that its stacks stand for; 0 if none were taken. */
	uint64_t weight_ns;
	bool sampled; /* It stands for others too. */
	uint32_t stack;
	uint32_t syscall;     /* 1 + the call's number, or 0. */
	uint32_t file;	      /* A string. */
	uint32_t polled_file; /* The same for the one that ended a wait in poll, select or epoll. */
	uint64_t futex;
	uint32_t futex_symbol; /* A stack of one frame. */
	uint32_t owner_tid;    /* Of the mutex that the futex seems to be, if still asleep. */
	uint32_t holder_tid;   /* Of a Java monitor: who released it, or held it meanwhile. */
	struct blocking blocking;
	enum reason reason;
	struct party holder; /* Of a file lock, when the wait began. */
	enum wait_ender ender;
	enum interrupt_type interrupt;
	struct wait_party waker, cause;
	uint32_t waker_pid;
	char waker_comm[COMM_SIZE];
	bool in_request; /* The thread owed or awaited a response, so it was not idle. */
	bool on_monitor;
	bool only_threads_wake; /* See WAIT_ONLY_THREADS_WAKE. */
	bool waker_followed;	/* The waker is one of the trace's threads. */
	bool claimed;		/* For rules: see claims() in struct rule. */
};

typedef struct tracer_error *wait_span_fn(void *arg, const struct wait_span *span);

struct wait_receiver {
	void *arg;
	/* For each wait of a selected task that overlaps the window, in no exact order. */
	wait_span_fn *span;
	/* Optional: for every thread, after its last wait. */
	struct tracer_error *(*thread_end)(void *arg, const struct task *task);
};

struct tracer_error *waits_walk(struct tracer_reader *reader, const struct wait_receiver *receiver);
/* The same for those that have a stack, whose weights estimate the whole. */
struct tracer_error *waits_for_each(struct tracer_reader *reader, wait_span_fn *fn, void *arg);

/* Drops the frames of the probe itself from a stack that was taken at a tracepoint. */
uint32_t stack_without_probe(const struct tracer_reader *reader, uint32_t stack);

enum waits_order {
	WAITS_LONGEST_FIRST,
	WAITS_IDLE_LAST, /* Waiting for work, and sleeping throughout, seldom explain slowness. */
};

/* The waits grouped by thread, place, waker and cause. The totals of each thread are exact. */
struct tracer_error *waits_analyse(struct tracer_reader *reader, enum waits_order order,
				   struct rows *rows);
/* The same totals, by the place alone. */
struct tracer_error *waits_by_stack(struct tracer_reader *reader, struct rows *rows);
