/* A hash map from 64-bit keys to 64-bit values or pointers. A zeroed one is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_entry {
	uint64_t key;
	union {
		uint64_t value;
		void *pointer;
	};
	bool used;
};

struct map {
	struct map_entry *entries;
	size_t count;
	size_t capacity; /* Zero or a power of two. */
};

static inline uint64_t hash_number(uint64_t n)
{
	n = (n ^ (n >> 32)) * 0x9e3779b97f4a7c15ULL;
	return n ^ (n >> 29);
}

/* The key's entry, or NULL. An entry stays where it is until the next insertion or removal. */
static inline struct map_entry *map_find(const struct map *map, uint64_t key)
{
	if (!map->count)
		return NULL;
	size_t mask = map->capacity - 1;
	for (size_t i = hash_number(key) & mask; map->entries[i].used; i = (i + 1) & mask)
		if (map->entries[i].key == key)
			return &map->entries[i];
	return NULL;
}

/* The pointer stored under the key, or NULL. */
static inline void *map_get(const struct map *map, uint64_t key)
{
	struct map_entry *entry = map_find(map, key);
	return entry ? entry->pointer : NULL;
}

/* The key's entry, added with a zero value if it is new. NULL when memory runs out. */
struct map_entry *map_insert(struct map *map, uint64_t key);
void map_remove(struct map *map, uint64_t key);
void map_deinit(struct map *map);

/* The map must not change during the loop. */
#define map_for_each(map, entry)                                         \
	for (struct map_entry *entry = (map)->entries;                   \
	     entry && entry < (map)->entries + (map)->capacity; entry++) \
		if (entry->used)
