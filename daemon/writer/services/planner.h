/*
 * Reads the files that may get probes in a process of its own, so that one which crashes or hangs
 * the parser costs its own probes and nothing else.
 */
#pragma once

#include "base/cursor.h"
#include "control/message.h"
#include "shared/probe_plan.h"
#include "symbols/subprocess.h"

/* Runs in that process, on its copy of arg. `files` has the descriptors of planner_ask(). */
typedef struct tracer_error *planner_fn(void *arg, const struct message *files,
					struct cursor *question, struct buf *answer);

/* A zeroed one has not been started. */
struct planner {
	planner_fn *fn;
	void *arg;
	struct subprocess worker;
	int near_end, far_end; /* Of the socket that carries the descriptors. */
	struct buf reply;
};

/* Forks, so call it in a module's init. */
struct tracer_error *planner_init(struct planner *planner, planner_fn *fn, void *arg);
void planner_deinit(struct planner *planner);

/* The answer is not to be trusted, and lasts until the next call. A crash is EOPNOTSUPP. */
struct tracer_error *planner_ask(struct planner *planner, const struct message *files,
				 const struct buf *question, struct cursor *ret);

/* The sites as the last part of an answer, and back. */
void planner_sites_put(struct buf *answer, const probe_plan *plan);
struct tracer_error *planner_sites_read(struct cursor *answer, probe_plan *ret);
/* For an answer that makes no sense. */
struct tracer_error *planner_failure(void);
