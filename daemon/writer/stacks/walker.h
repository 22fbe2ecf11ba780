/* Turns one capture into frames. Each thread that does so has a walker of its own. */
#pragma once

#include "runtimes/host.h"
#include "writer/stacks/captures.h"

/* Moves the snapshot to where the record's stack starts. False if it has none. Any thread calls it.
 */
typedef bool stack_start_fn(const struct record *record, struct stack_snapshot *snapshot);

/* The frames are innermost first, and the hash is of them all. */
struct walked {
	const struct unwound_frame *frames;
	size_t count;
	uint64_t hash;
};

struct walker {
	struct unwinder *unwinder;
	struct runtime_stack *stack;
};

/* Borrows the map. Call walker_deinit() even if it fails. */
struct tracer_error *walker_init(struct walker *walker, struct code_map *code);
void walker_deinit(struct walker *walker);

struct walk_order {
	const struct record *record; /* The one that the capture is for. */
	stack_start_fn *start;	     /* May be NULL. */
	const struct process *process;
	const struct runtime_set *runtimes;
};

/* The frames last until the next call. */
struct walked walker_run(struct walker *walker, const struct walk_order *order,
			 const struct capture *capture);
