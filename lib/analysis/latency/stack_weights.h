/* Finds the stack that best represents a set of weighted ones. */
#pragma once

#include "reader/reader.h"

/* The map goes from a stack's id to its weight. False when memory runs out. */
bool stack_weights_add(struct map *weights, uint32_t stack, uint64_t weight);

/*
 * The stack reached from the root by always taking the heaviest callee. Samples of one piece of
 * work share their callers but seldom their leaves, so the most frequent stack would be a poor
 * answer. 0 if the map is empty.
 */
struct tracer_error *stack_weights_dominant(const struct map *weights,
					    const struct tracer_reader *reader, uint32_t *ret);
