/* What a thread meant by a wait, as far as its system call and its stack say. */
#pragma once

#include "analysis/latency/waits.h"

enum wait_purpose {
	PURPOSE_OTHER,
	PURPOSE_LOCK,
	PURPOSE_SLEEP,
	PURPOSE_CHILD, /* For a process that it has started. */
};

struct purpose {
	enum wait_purpose kind;
	uint32_t callers;   /* The stack outside the functions that lock or sleep. */
	const char *noun;   /* For a lock: "mutex", "row lock". */
	bool futex_is_lock; /* Else the futex, if any, is the thread's own. */
	bool serves; /* The thread was at a request, by its sockets or by its framework's frames. */
};

/* The answers so far, by stack. A zeroed one is empty. */
struct purposes {
	struct map known;
};

struct purpose purpose_of(struct purposes *purposes, const struct tracer_reader *reader,
			  const struct wait_span *span);
void purposes_deinit(struct purposes *purposes);

/* Whether a known framework or database has called the code for a request. */
bool stack_is_in_handler(const struct tracer_reader *reader, uint32_t stack);

/* Whether the thread was waiting for work. */
bool wait_is_idle(const struct tracer_reader *reader, struct purpose purpose,
		  const struct wait_span *span);

/* The lock's variable if it is a global; else "a mutex", with its address where that is known. */
void lock_put(struct buf *out, const struct tracer_reader *reader, struct purpose purpose,
	      const struct wait_span *span);
