/* Where the probes of --call go in a file, as a planner finds it. */
#pragma once

#include "probes/selector.h"
#include "writer/services/planner.h"
#include "writer/writer.h"

/* A zeroed one is empty. */
struct call_planner {
	struct planner planner;
	struct call_selector selector;
	struct writer *writer;
};

/* Forks, so call it in a module's init. */
struct tracer_error *call_planner_init(struct call_planner *planner, struct writer *writer);
void call_planner_deinit(struct call_planner *planner);

/* Adds the file's functions to the selector, and gives their sites. Borrows fd. */
struct tracer_error *call_planner_plan(struct call_planner *planner, int fd, const char *path,
				       probe_plan *plan);
