/* Kinds 24-31: scheduling. */
#pragma once

/* clang-format off */
#define SCHED_EVENTS(X) \
	X(24, switch_in, F(UINT, flags)) \
	/* state is TASK_RUNNABLE after a preemption, else TASK_BLOCKED. */ \
	X(25, switch_out, F(UINT, state) F(UINT, uninterruptible)) \
	/* The event's pid and tid are the woken thread's, its cpu the waker's. */ \
	X(26, wakeup, F(UINT, waker) F(UINT, waker_pid) F(UINT, waker_tid))
/* clang-format on */

enum waker_type {
	WAKER_TASK,
	WAKER_OTHER, /* A task that the client may not know of; its ids are 0. */
	WAKER_INTERRUPT,
};
