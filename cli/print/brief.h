/* A stack in one line: its few most telling functions, as in "flush < save < main". */
#pragma once

#include "reader/reader.h"

#define BRIEF_NEIGHBOUR_LIMIT 18

/* Stacks are positions, as tracer_reader_frame() takes them. */
struct brief {
	uint64_t stack;
	/* The stacks of nearby rows. The line gets the functions that tell it from each. */
	uint64_t neighbours[BRIEF_NEIGHBOUR_LIMIT];
	size_t neighbour_count;
};

/* Appends it in at most max_width columns, safe for a terminal, and returns its width. */
size_t brief_put(struct buf *out, const struct tracer_reader *reader, const struct brief *brief,
		 size_t max_width);

/* Only by whole names, which hold from one build to the next. Nothing if the stack has none. */
void brief_put_names(struct buf *out, const struct tracer_reader *reader, uint32_t stack);
