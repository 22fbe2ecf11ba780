/* Adds up the waits that have the same thread, place, waker and cause. */
#pragma once

#include "analysis/latency/deadlocks.h"

/* Sampled waits stand for the others that have these in common with them. */
struct wait_pool_key {
	uint32_t task, syscall, ender, waker_tid, interrupt, in_request;
};

static inline struct wait_pool_key wait_pool_of(const struct wait_span *span)
{
	return (struct wait_pool_key){ span->task->index, span->syscall,   span->ender,
				       span->waker.tid,	  span->interrupt, span->in_request };
}

struct wait_group {
	/* The first. Its file and futex are cleared if others differ. */
	struct wait_span span;
	uint64_t count, total_ns, max_ns;
};

typedef struct tracer_error *wait_group_fn(void *arg, const struct wait_group *group);

/*
 * Calls fn for each group, some time after its thread or its waker has ended, so that memory does
 * not grow with the number of threads that come and go. deadlocks may be NULL.
 */
struct tracer_error *wait_groups_for_each(struct tracer_reader *reader, struct deadlocks *deadlocks,
					  wait_group_fn *fn, void *arg);
