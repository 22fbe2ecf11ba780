/* Further readers of one file, so that several passes can run at once, each on its own thread. */
#pragma once

#include "reader/reader.h"

/* Not for a pipe, nor with a namer, which would look every file up again. */
bool reader_can_clone(const struct tracer_reader *reader);
/*
 * The clone sees as much of the file as its origin, through the same filter, and has ids of its
 * own. Close it before its origin, and change the filter of neither meanwhile.
 */
struct tracer_error *reader_clone(const struct tracer_reader *origin, struct tracer_reader **ret);

/* Makes *stack, which is a clone's id, the reader's. */
struct tracer_error *reader_import_stack(struct tracer_reader *reader,
					 const struct tracer_reader *clone, uint32_t *stack);
/* Has the reader warn of whatever damage the clone has met. */
void reader_import_damage(struct tracer_reader *reader, const struct tracer_reader *clone);
