/*
 * Finds a row of an array by the two 32-bit numbers that it starts with, such as a tree's node by
 * its parent and label. It holds only row numbers, and so takes a sixth of a map's memory. A zeroed
 * one is empty.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct pair_index {
	uint32_t *slots;
	size_t capacity;
};

/*
 * The slot that holds the pair's row, counting from 1, or 0 if it has none: the caller then appends
 * the row and fills the slot. All `count` rows must have been added so. NULL when memory runs out.
 */
uint32_t *pair_index_slot(struct pair_index *index, const void *rows, size_t row_size, size_t count,
			  uint32_t first, uint32_t second);
void pair_index_deinit(struct pair_index *index);
