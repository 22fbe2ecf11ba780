/* Keeps the uprobe on the trap of a user ring; see wire/hook_trap.h. */
#pragma once

#include "collector/collector.h"
#include "collector/probes/site_groups.h"

/* Starts zeroed. */
struct hook_trap {
	struct site_setup setup;
	site_groups groups;
	descriptors fds;
};

/* In attached: by then the writer has checked that the descriptor is a ring. */
struct tracer_error *hook_trap_attach(struct hook_trap *trap, struct collector *collector,
				      int ring_fd, int program_fd);
/* The same in every process that maps the file: a ring, or a sealed copy of its header. */
struct tracer_error *hook_trap_attach_everywhere(struct hook_trap *trap,
						 struct collector *collector, int trap_fd,
						 int program_fd);
void hook_trap_deinit(struct hook_trap *trap);

/* Whether any recording follows the process's heap through the agent. */
bool hook_trap_serves_agent_in(uint32_t pid);
