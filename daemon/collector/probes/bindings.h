/* Which processes have which files' probes, whether put there or inherited. */
#pragma once

#include "collector/probes/probed_files.h"

/* Starts zeroed, but for `files`. */
struct bindings {
	struct probed_files *files;
	bool (*skips)(void *arg, uint32_t pid); /* May be NULL. */
	void *arg;
	struct map processes; /* By pid; 0 stands for every process. */
	size_t made;	      /* How many times a process has been given probes that it lacked. */
	bool suspended;	      /* Bindings are noted, but no probe is in place. */
};

struct tracer_error *bindings_add(struct bindings *bindings, struct probed_file *file,
				  uint32_t pid);
/* The same for the targets that it descends from, so that their later children are born with them.
 */
struct tracer_error *bindings_add_ancestors(struct bindings *bindings, struct probed_file *file,
					    uint32_t pid);
struct tracer_error *bindings_fork(struct bindings *bindings, uint32_t parent, uint32_t child,
				   uint64_t birth);
struct tracer_error *bindings_exec(struct bindings *bindings, uint32_t pid);
void bindings_exit(struct bindings *bindings, uint32_t pid);
/* Takes all probes out of the processes, and puts them back. */
void bindings_suspend(struct bindings *bindings);
struct tracer_error *bindings_resume(struct bindings *bindings);
/* Gives a file that was written over new probes, and lets go of those that were deleted. */
struct tracer_error *bindings_review(struct bindings *bindings);
void bindings_deinit(struct bindings *bindings);

static inline bool bindings_skip(const struct bindings *bindings, uint32_t pid)
{
	return bindings->skips && bindings->skips(bindings->arg, pid);
}
