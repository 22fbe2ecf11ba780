/* For a map that owns what its pointers point to. */
#pragma once

#include <stdlib.h>

#include "base/map.h"

/* The pointer under the key; for a new key, to that many zeros. NULL when memory runs out. */
static inline void *map_get_zeroed(struct map *map, uint64_t key, size_t size)
{
	struct map_entry *entry = map_insert(map, key);
	if (entry && !entry->pointer && !(entry->pointer = calloc(1, size))) {
		map_remove(map, key);
		return NULL;
	}
	return entry ? entry->pointer : NULL;
}

/* Frees each pointer, and the map. */
static inline void map_free_all(struct map *map)
{
	map_for_each(map, entry)
		free(entry->pointer);
	map_deinit(map);
}
