/*
 * Which row of a table holds a segment's id. Ids whose definitions were lost get no rows, so a file
 * cannot make a table large by claiming that it has a gap.
 */
#pragma once

#include <stdint.h>

#include "base/vec.h"

/* From this id up to the next gap, ids and rows advance together. */
struct id_run {
	uint32_t id, row;
};

/* A zeroed one is empty. Row 0 is no id's. */
struct id_rows {
	VEC(struct id_run) runs;
	uint32_t next_id, next_row;
};

/* Gives the first of count new rows, or 0 if memory ran out. first is at least next_id. */
static inline size_t id_rows_add(struct id_rows *ids, size_t first, size_t count)
{
	uint32_t row = ids->next_row ?: 1;
	if (first != ids->next_id && !vec_push(&ids->runs, (struct id_run){ (uint32_t)first, row }))
		return 0;
	ids->next_id = (uint32_t)(first + count);
	ids->next_row = row + (uint32_t)count;
	return row;
}

/* 0 if the id has no row. */
static inline size_t id_rows_find(const struct id_rows *ids, uint64_t id)
{
	const struct id_run *runs = ids->runs.items;
	size_t low = 0, high = ids->runs.count;
	if (id >= ids->next_id || id < runs[0].id)
		return 0;
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		*(runs[middle].id <= id ? &low : &high) = middle;
	}
	size_t row = runs[low].row + (id - runs[low].id);
	return row < (high < ids->runs.count ? runs[high].row : ids->next_row) ? row : 0;
}

static inline void id_rows_deinit(struct id_rows *ids)
{
	vec_deinit(&ids->runs);
	*ids = (struct id_rows){ 0 };
}
