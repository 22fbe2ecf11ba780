/*
 * A keeper: a process with the client's rights that takes a recording's code out of its targets,
 * even if tracectl has detached or been killed. The heap's agent has one, and so do patches.
 */
#pragma once

#include "base/map.h"
#include "record/plugin.h"
#include "wire/withdrawal.h"

struct keeper {
	enum withdrawn what;
	int mark;  /* A memfd that every process with the code has mapped. */
	int notes; /* Where it tells the collector of a withdrawal. */
	uint32_t client;
	struct map changed; /* The pids that were given the code, and did not inherit it. */
	/* Whether the recording has ended within that time. */
	bool (*await_end)(struct keeper *keeper, int timeout_ms);
	/* Whether it is all out. With is_held, a debugger has stopped every thread already. */
	bool (*detach)(struct keeper *keeper, uint32_t pid, bool is_held);
};

/* In the client, before the fork. Sets `client` and `notes`, which the client then closes. */
struct tracer_error *keeper_prepare(struct keeper *keeper, struct record_session *session);
/* After the fork. Closes every descriptor but `mark`, `notes` and these two. */
void keeper_isolate(const struct keeper *keeper, int first, int second);
/*
 * Returns at the recording's end. Until then it detaches from any process that a debugger attaches
 * to, since a breakpoint in one of our jumps would send the program astray.
 */
void keeper_guard(struct keeper *keeper);
/* Detaches from every process. False if some code had to stay. */
bool keeper_sweep(struct keeper *keeper);
