/* One value as people read it. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

/*
 * Appends it in at most max_width columns, safe for a terminal, and returns its width. A stack is
 * its few most telling frames.
 */
size_t cell_put_text(struct buf *out, const struct tracer_reader *reader, enum cell_type type,
		     struct cell cell, size_t max_width);

/* A line for each of the first max_lines frames, innermost first. Direct recursion takes one. */
void stack_put_lines(struct buf *out, const struct tracer_reader *reader, uint64_t stack,
		     size_t max_lines, size_t max_width);

/* Writes the buffer and empties it. */
struct tracer_error *print_flush(struct buf *text, FILE *out);
