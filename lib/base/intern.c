#include "base/intern.h"

#include "base/map.h"
#include "base/shortage.h"
#include "base/util.h"

#define BLOCK_SIZE (32 * KIB)

static uint32_t hash_bytes(const unsigned char *data, size_t size)
{
	uint64_t hash = size, word;
	for (; size >= sizeof(word); data += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, data, sizeof(word));
		hash = hash_number(hash + word) + 1;
	}
	for (word = 0; size; size--)
		word = word << 8 | data[size - 1];
	return (uint32_t)(hash_number(hash + word) >> 16);
}

static uint64_t *slot_find(const struct intern *table, struct bytes key, uint32_t hash)
{
	size_t mask = table->slot_count - 1;
	for (size_t i = hash & mask;; i = (i + 1) & mask) {
		uint64_t slot = table->slots[i];
		if (!slot ||
		    (slot >> 32 == hash && bytes_equal(intern_get(table, (uint32_t)slot), key)))
			return &table->slots[i];
	}
}

static bool slots_grow(struct intern *table)
{
	size_t count = table->slot_count ? table->slot_count * 2 : 64;
	uint64_t *slots = calloc(count, sizeof(*slots));
	if (!slots) {
		shortage_note();
		return false;
	}
	for (size_t old = 0; old < table->slot_count; old++) {
		if (!table->slots[old])
			continue;
		size_t i = (table->slots[old] >> 32) & (count - 1);
		while (slots[i])
			i = (i + 1) & (count - 1);
		slots[i] = table->slots[old];
	}
	free(table->slots);
	table->slots = slots;
	table->slot_count = count;
	return true;
}

static const unsigned char *key_copy(struct intern *table, struct bytes key)
{
	size_t needed = ALIGN_UP(key.size + 1, 8);
	if (needed > table->spare_size) {
		size_t size = MAX(needed, BLOCK_SIZE);
		scoped_free void *block = malloc(size);
		if (!block || !vec_push(&table->blocks, block)) {
			shortage_note();
			return NULL;
		}
		table->spare = take_ptr(block);
		table->spare_size = size;
	}
	unsigned char *copy = table->spare;
	table->spare += needed;
	table->spare_size -= needed;
	if (key.size)
		memcpy(copy, key.data, key.size);
	copy[key.size] = 0;
	return copy;
}

uint32_t intern_add(struct intern *table, const void *key, size_t size)
{
	if (table->keys.count * 2 >= table->slot_count && !slots_grow(table))
		return 0;
	struct bytes bytes = { key, size };
	uint32_t hash = hash_bytes(key, size);
	uint64_t *slot = slot_find(table, bytes, hash);
	if (!*slot) {
		bytes.data = key_copy(table, bytes);
		if (!bytes.data || !vec_push(&table->keys, bytes))
			return 0;
		*slot = (uint64_t)hash << 32 | table->keys.count;
	}
	return (uint32_t)*slot;
}

uint32_t intern_find(const struct intern *table, const void *key, size_t size)
{
	if (!table->slot_count)
		return 0;
	return (uint32_t)*slot_find(table, (struct bytes){ key, size }, hash_bytes(key, size));
}

void intern_deinit(struct intern *table)
{
	vec_for_each(&table->blocks, block)
		free(*block);
	vec_deinit(&table->blocks);
	vec_deinit(&table->keys);
	free(table->slots);
	*table = (struct intern){ 0 };
}
