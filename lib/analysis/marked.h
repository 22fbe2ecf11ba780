/* Finds one function in stacks, such as a frame of format/marks.h. */
#pragma once

#include "reader/reader.h"

/* The answers so far, for one mark. A zeroed one is empty. */
struct marked_stacks {
	struct map callers;
};

/* The part of the stack that follows the mark; 0 if it has none. */
uint32_t marked_callers(struct marked_stacks *known, const struct tracer_reader *reader,
			uint32_t stack, const char *mark);
void marked_stacks_deinit(struct marked_stacks *known);
