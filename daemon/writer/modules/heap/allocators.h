/* Finds an allocator's functions in a file. */
#pragma once

#include "writer/services/planner.h"

/* Forks, so call it in a module's init. */
struct tracer_error *allocators_planner_init(struct planner *planner);
/* A probe_planner_fn for the programs of heap_probes.h, whose argument is that planner. */
struct tracer_error *allocators_plan(void *planner, int fd, const char *path, probe_plan *plan);
