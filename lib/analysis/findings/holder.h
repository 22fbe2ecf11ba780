/* The thread that others waited for, and what it did meanwhile. */
#pragma once

#include "analysis/findings/rule.h"
#include "analysis/latency/wait_purpose.h"

#define WAITS_KEPT 4

/* What a thread was last seen to spend time on. */
struct activity {
	uint64_t start_ns, end_ns;
	uint32_t stack;
	uint32_t syscall; /* 1 + its number, or 0. */
	bool blocked, asleep;
	bool in_request;
};

struct holder {
	uint32_t pid, tid; /* tid is 0 for several that are alike. */
	bool in_many_processes;
	const char *name;
	uint32_t stack; /* Where it released the lock. */
	struct activity activity;
};

/* A zeroed one is empty. */
struct recent_activity {
	struct activity waits[WAITS_KEPT], sample; /* The latest first. */
};

void activity_note_wait(struct recent_activity *thread, const struct wait_span *span,
			struct purpose purpose);
/* What the thread did for most of another's wait for it, from start_ns on. */
struct activity activity_during(const struct recent_activity *thread, const struct wait_span *other,
				uint64_t start_ns);
struct activity activity_last(const struct recent_activity *thread);

/* A pool's threads may queue at a lock for the right to wait for work. */
bool holder_is_idle(const struct holder *holder);
/* "; worker (tid 12) held it, asleep at fetch, and let go in refresh", with this verb. */
const char *holder_describe(struct diagnosis *diagnosis, const struct holder *holder,
			    const char *verb);
