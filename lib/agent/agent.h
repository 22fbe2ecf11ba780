/*
 * Puts the agent (target/agent/) into running processes for a recording of their heap, and takes
 * its hooks out again. A child that such a process forks has the hooks too, until it execs.
 */
#pragma once

#include "base/error.h"
#include "base/util.h"

struct agent_recording;

struct agent_options {
	int ring_fd; /* A user ring. */
	int trap_fd; /* A sealed copy of its header, for the trap in it. */
	uint64_t interval;
};

/* The descriptors stay the caller's. The calling process must be the one that detaches. */
struct tracer_error *agent_recording_create(struct agent_options options,
					    struct agent_recording **ret);
void agent_recording_destroy(struct agent_recording *recording);
DEFINE_GUARD(struct agent_recording, agent_recording_destroy)

/*
 * The error says why the process cannot have the agent; it has no hooks of this recording then. The
 * process maps the trap's file if and only if it has them. ENODATA is for a program that has no
 * allocator to hook.
 */
struct tracer_error *agent_attach(struct agent_recording *recording, uint32_t pid);
/* ESTALE if something else had removed a hook meanwhile. */
struct tracer_error *agent_detach(struct agent_recording *recording, uint32_t pid);
/* The longest that any process has been held so far. */
uint64_t agent_pause_ns(const struct agent_recording *recording);
