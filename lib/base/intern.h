/*
 * Gives each distinct byte string a dense id, counting from 1, and keeps a NUL-terminated, 8-byte
 * aligned copy that never moves. With a struct that has no padding as the key and a VEC indexed by
 * id, it is also the way to group by several columns. A zeroed one is empty.
 */
#pragma once

#include "base/bytes.h"
#include "base/vec.h"

struct intern {
	VEC(struct bytes) keys;
	VEC(void *) blocks;
	unsigned char *spare; /* The unused end of the newest block. */
	size_t spare_size;
	uint64_t *slots; /* The hash's high half, then the id. */
	size_t slot_count;
};

/* The key's id; 0 when memory runs out. A new key gets intern_count() + 1. */
uint32_t intern_add(struct intern *table, const void *key, size_t size);
/* The key's id, or 0 if it has none. */
uint32_t intern_find(const struct intern *table, const void *key, size_t size);
void intern_deinit(struct intern *table);

static inline uint32_t intern_count(const struct intern *table)
{
	return (uint32_t)table->keys.count;
}

/* The key that has this id; the empty string for id 0. */
static inline struct bytes intern_get(const struct intern *table, uint32_t id)
{
	return id ? table->keys.items[id - 1] : bytes_of_string("");
}
