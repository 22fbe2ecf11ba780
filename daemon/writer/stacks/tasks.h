/* Lists the goroutines, coroutines and the like of every target, as `tasks` events. */
#pragma once

#include "writer/stacks/runtimes.h"

/* Returns when the next list is due. */
uint64_t tasks_list_all(struct writer *writer, struct runtimes *runtimes,
			struct runtime_stack *stack, uint64_t time);
