/* Kinds 24-31 and 102: scheduling. */
#pragma once

/* clang-format off */
#define SCHED_EVENTS(X) \
	X(24, switch_in, F(UINT, flags)) \
	/* state is TASK_RUNNABLE if preempted or already woken, else TASK_BLOCKED. */ \
	/* syscall is 1 + the number of the call that the thread is in, or 0. */ \
	X(25, switch_out, F(UINT, state) F(UINT, uninterruptible) F(UINT, syscall) \
			  F(UINT, waits_for)) \
	/* The event's pid and tid are the woken thread's, its cpu the waker's. */ \
	X(26, wakeup, F(UINT, waker) F(UINT, waker_pid) F(UINT, waker_tid) \
		      F(UINT, interrupt) \
		      /* The rest is set if the wait was chosen for stacks, which happens with a */ \
		      /* probability of its length over period_ns. The stack is the waker's. */ \
		      F(UINT, period_ns) F(STACK, stack) F(TEXT, waker_comm)) \
	/* Where the thread slept in the chosen waits since its last such event. */ \
	X(27, wait, F(UINT, flags) F(UINT, syscall) F(UINT, one_in) F(STACK, stack) \
		    F(ADDR, futex) F(STACK, futex_symbol) F(UINT, owner_tid) F(STRING, file) \
		    /* In poll, select or epoll: the file that was ready, or the only one polled. */ \
		    F(STRING, polled_file)) \
	/* \
	 * With TASK_UNKNOWN, the thread is being switched, and its switches and wake-ups have no \
	 * events from here on. The next such event has their sums, up to the state that it is in. \
	 * With TASK_GONE, it has only sums, and says nothing of the state. \
	 */ \
	X(102, thinned_switches, F(UINT, state) F(DELTA, state_since_ns) F(UINT, switches) \
				 F(UINT, running_ns) F(UINT, runnable_ns) F(UINT, blocked_ns) \
				 F(UINT, max_runnable_ns))
/* clang-format on */

enum switch_in_flag {
	SWITCH_RESTORED = 1, /* The kernel skipped the hook; the time is from its accounts. */
};

/* What the kernel's own accounts say of a thread that blocks. */
enum waits_for_flag {
	WAITS_FOR_IO = 1,
	WAITS_FOR_MEMORY =
		2, /* For swap, a page that was evicted while in use, or under a limit. */
	WAITS_IN_RECLAIM = 4, /* The time is also part of a reclaim event's. */
};

enum waker_type {
	WAKER_TASK,
	WAKER_OTHER, /* A task that the client may not know of; its ids are 0. */
	WAKER_INTERRUPT,
	WAKER_UNKNOWN, /* The kernel skipped the hook; the time is from its accounts. */
};

/* What a WAKER_INTERRUPT was serving. */
enum interrupt_type {
	INTERRUPT_OTHER,
	INTERRUPT_TIMER,
	INTERRUPT_NETWORK,
	INTERRUPT_DISK,
	INTERRUPT_DEVICE, /* waker_comm is the name of its handler. */
};

enum wait_flag {
	/* It describes the wait in progress instead, which stands for one_in like it. */
	WAIT_ONGOING = 1,
	/* The futex is a Java monitor or lock instead, and owner_tid held it when the stack was
	 * taken. */
	WAIT_FOR_MONITOR = 2,
	/*
	 * An ongoing wait that gets another stack if it ends. A runtime's frames are read from a
	 * sleeper's memory a little later, which is too late if it has woken by then.
	 */
	WAIT_PROVISIONAL = 4,
	/* On a private futex with no timeout, and all of the process's threads are recorded. */
	WAIT_ONLY_THREADS_WAKE = 8,
};
