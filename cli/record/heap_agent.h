/*
 * The keeper of the heap's agent (see keeper.h), which also attaches it to a recording's targets.
 */
#pragma once

#include "agent/agent.h"
#include "record/plugin.h"

struct heap_keeper {
	pid_t pid; /* 0 without one. */
	int socket;
	uint64_t attached, pause_ns; /* How many processes, and the longest pause of any. */
};

/*
 * Returns when each target has the agent, or a warning has said why it cannot. With `insists`, that
 * is an error instead.
 */
struct tracer_error *heap_keeper_start(struct record_session *session, struct agent_options options,
				       bool insists, struct heap_keeper *ret);
/* Waits until the hooks are out. Accepts a zeroed keeper. */
void heap_keeper_stop(struct heap_keeper *keeper);
