/* Finds an allocator's functions in a file. */
#pragma once

#include "shared/probe_plan.h"

/* A probe_planner_fn for the programs of heap_probes.h. */
struct tracer_error *allocators_plan(void *unused, int fd, const char *path, probe_plan *plan);
