#include "unwind/rule_cache.h"

#include "base/cursor.h"
#include "base/shortage.h"
#include "symbols/rules.h"

/* A file that was gone when one process mapped it may be opened through the next. */
#define RETRY_NS (200 * MSEC)

struct cached_block {
	size_t size;
	unsigned char data[];
};

struct cached_object {
	struct object *object;
	struct map blocks;
	uint64_t retry_ns;
	bool used; /* Since the last trim. */
};

static struct cached_object *cache_object(struct rule_cache *cache, struct object *object)
{
	struct cached_object *found = map_get(&cache->objects, (uintptr_t)object);
	if (found)
		return found;
	scoped_free struct cached_object *cached = shortage_if_null(calloc(1, sizeof(*cached)));
	struct map_entry *entry = cached ? map_insert(&cache->objects, (uintptr_t)object) : NULL;
	if (!entry)
		return NULL;
	cached->object = object_get(object);
	return entry->pointer = take_ptr(cached);
}

static struct cached_block *cache_block(struct rule_cache *cache, struct cached_object *cached,
					uint64_t start)
{
	struct cached_block *found = map_get(&cached->blocks, start);
	if (found || (cached->retry_ns && now_ns() < cached->retry_ns))
		return found;
	struct bytes rules;
	if (!inspector_rules(cache->inspector, cached->object, start, &rules)) {
		cached->retry_ns = now_ns() + RETRY_NS;
		return NULL;
	}
	scoped_free struct cached_block *block =
		shortage_if_null(malloc(sizeof(*block) + rules.size));
	struct map_entry *entry = block ? map_insert(&cached->blocks, start) : NULL;
	if (!entry)
		return NULL;
	block->size = rules.size;
	memcpy(block->data, rules.data, rules.size);
	cache->size += rules.size;
	return entry->pointer = take_ptr(block);
}

bool rule_cache_find(struct rule_cache *cache, struct object *object, uint64_t offset,
		     struct code_rule *ret)
{
	uint64_t position = offset % RULE_BLOCK_SIZE;
	struct cached_object *cached = cache_object(cache, object);
	struct cached_block *block = cached ? cache_block(cache, cached, offset - position) : NULL;
	if (!block)
		return false;
	cached->used = true;
	struct cursor cur = { .data = block->data, .size = block->size };
	struct bytes code = cursor_sized(&cur);
	if (code.size != RULE_BLOCK_SIZE + 2 * CODE_MARGIN)
		return false;
	ret->code = code.data + CODE_MARGIN + position;
	for (uint64_t end = 0; end <= position && !cur.failed;) {
		end += cursor_varint(&cur);
		ret->rule = cursor_sized(&cur);
	}
	return true;
}

static void cache_drop(struct rule_cache *cache, struct cached_object *cached)
{
	map_for_each(&cached->blocks, entry) {
		cache->size -= ((struct cached_block *)entry->pointer)->size;
		free(entry->pointer);
	}
	map_deinit(&cached->blocks);
	object_put(cached->object);
	free(cached);
}

void rule_cache_trim(struct rule_cache *cache, bool all)
{
	struct map kept = { 0 };
	map_for_each(&cache->objects, entry) {
		struct cached_object *cached = entry->pointer;
		bool used = cached->used;
		cached->used = false;
		struct map_entry *moved = used && !all ? map_insert(&kept, entry->key) : NULL;
		if (moved)
			moved->pointer = cached;
		else
			cache_drop(cache, cached);
	}
	map_deinit(&cache->objects);
	cache->objects = kept;
}
