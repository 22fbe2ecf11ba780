#include "base/map.h"

#include <stdlib.h>

#include "base/shortage.h"

static struct map_entry *free_slot(struct map_entry *entries, size_t capacity, uint64_t key)
{
	size_t i = hash_number(key) & (capacity - 1);
	while (entries[i].used)
		i = (i + 1) & (capacity - 1);
	return &entries[i];
}

static bool map_grow(struct map *map)
{
	size_t capacity = map->capacity ? map->capacity * 2 : 8;
	struct map_entry *entries = calloc(capacity, sizeof(*entries));
	if (!entries) {
		shortage_note();
		return false;
	}
	map_for_each(map, entry)
		*free_slot(entries, capacity, entry->key) = *entry;
	free(map->entries);
	map->entries = entries;
	map->capacity = capacity;
	return true;
}

struct map_entry *map_insert(struct map *map, uint64_t key)
{
	struct map_entry *entry = map_find(map, key);
	if (entry)
		return entry;
	if (map->count * 3 >= map->capacity * 2 && !map_grow(map))
		return NULL;
	entry = free_slot(map->entries, map->capacity, key);
	*entry = (struct map_entry){ .key = key, .used = true };
	map->count++;
	return entry;
}

void map_remove(struct map *map, uint64_t key)
{
	struct map_entry *entry = map_find(map, key);
	if (!entry)
		return;
	/* Later entries of the cluster move back over the hole, so that no tombstone is needed. */
	size_t mask = map->capacity - 1, hole = (size_t)(entry - map->entries);
	for (size_t i = (hole + 1) & mask; map->entries[i].used; i = (i + 1) & mask) {
		size_t home = hash_number(map->entries[i].key) & mask;
		if (((i - home) & mask) >= ((i - hole) & mask)) {
			map->entries[hole] = map->entries[i];
			hole = i;
		}
	}
	map->entries[hole].used = false;
	map->count--;
}

void map_deinit(struct map *map)
{
	free(map->entries);
	*map = (struct map){ 0 };
}
