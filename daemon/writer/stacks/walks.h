/* Gives the frames of each capture in its turn, and has the pool walk ahead when the load is high.
 */
#pragma once

#include "writer/merge.h"
#include "writer/stacks/runtimes.h"
#include "writer/stacks/walk_pool.h"

/* Starts zeroed. */
struct walks {
	struct code_map *code;
	struct runtimes runtimes;
	struct walk_pool pool;
	stack_start_fn *starts[RECORD_KIND_LIMIT];
	size_t thread_limit, forced_threads;
	uint64_t count, judged_ns, judged_cpu_ns; /* Walks since the load was last judged. */
};

/* Borrows the inspector. The runtimes' host is left to the caller. */
struct tracer_error *walks_init(struct walks *walks, struct inspector *inspector);
void walks_deinit(struct walks *walks);

/* For a capture with a user stack. They last until the next call. None if memory ran out. */
struct walked walks_frames(struct walks *walks, const struct model *model,
			   const struct process *process, const struct capture *capture,
			   const struct record *record);
/* See struct stack_stage. */
uint64_t walks_look_ahead(struct walks *walks, const struct model *model, const struct merge *merge,
			  uint64_t until);
/* Between rounds. */
void walks_poll(struct walks *walks, const struct model *model);
