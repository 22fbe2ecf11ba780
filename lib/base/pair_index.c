#include "base/pair_index.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/shortage.h"

static uint64_t pair_at(const void *rows, size_t row_size, size_t i)
{
	uint64_t pair;
	memcpy(&pair, (const char *)rows + i * row_size, sizeof(pair));
	return pair;
}

static uint32_t *slot_find(const struct pair_index *index, const void *rows, size_t row_size,
			   uint64_t pair)
{
	size_t mask = index->capacity - 1, i = hash_number(pair) & mask;
	while (index->slots[i] && pair_at(rows, row_size, index->slots[i] - 1) != pair)
		i = (i + 1) & mask;
	return &index->slots[i];
}

uint32_t *pair_index_slot(struct pair_index *index, const void *rows, size_t row_size, size_t count,
			  uint32_t first, uint32_t second)
{
	if (count * 2 >= index->capacity) {
		size_t capacity = index->capacity ? index->capacity * 2 : 64;
		uint32_t *slots = calloc(capacity, sizeof(*slots));
		if (!slots) {
			shortage_note();
			return NULL;
		}
		free(index->slots);
		*index = (struct pair_index){ slots, capacity };
		for (uint32_t i = 0; i < count; i++)
			*slot_find(index, rows, row_size, pair_at(rows, row_size, i)) = i + 1;
	}
	return slot_find(index, rows, row_size, pair_at((uint32_t[]){ first, second }, 0, 0));
}

void pair_index_deinit(struct pair_index *index)
{
	free(index->slots);
	*index = (struct pair_index){ 0 };
}
