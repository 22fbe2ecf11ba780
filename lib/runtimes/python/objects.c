#include "runtimes/python/objects.h"

#include "base/util.h"

#define DICT_ENTRY_LIMIT 65536
#define SET_SLOT_LIMIT (1 << 23)
#define SET_SLOTS_AT_ONCE 8 /* The size of the smallest table. */

uint64_t python_type(const struct python_objects *objects, uint64_t object)
{
	return object ? python_word(objects, object + objects->layout->object_type) : 0;
}

static bool string_equals(const struct python_objects *objects, uint64_t string, const char *text)
{
	scoped(buf_deinit) struct buf read = { 0 };
	return python_word(objects, string + objects->layout->string_length) == strlen(text) &&
	       python_read_string(objects->layout, &objects->memory, string, &read) &&
	       bytes_equal(buf_bytes(&read), bytes_of_string(text));
}

/* The size of the hash table that comes before the entries. */
static uint64_t index_bytes(const struct python_objects *objects, uint64_t keys)
{
	uint64_t size = python_word(objects, keys + objects->layout->keys_size);
	if (objects->layout->minor >= 11)
		return (uint64_t)1 << (size & 63);
	return size * (size <= 0xff ? 1 : size <= 0xffff ? 2 : 4);
}

/*
 * Searches from *index on, and leaves that where it stopped. Objects of one class share their keys,
 * and each has its own array of values.
 */
static uint64_t keys_get(const struct python_objects *objects, uint64_t keys, uint64_t values,
			 const char *name, uint64_t *index)
{
	const struct python_layout *layout = objects->layout;
	uint64_t count = python_word(objects, keys + layout->keys_count), pair[2];
	bool has_hashes =
		layout->minor < 11 || !(uint8_t)python_word(objects, keys + layout->keys_kind);
	uint64_t hash_size = has_hashes ? sizeof(uint64_t) : 0;
	uint64_t first = keys + layout->keys_indices + index_bytes(objects, keys) + hash_size;
	for (; *index < MIN(count, DICT_ENTRY_LIMIT); ++*index) {
		if (!chain_read(&objects->memory, first + *index * (hash_size + sizeof(pair)), pair,
				sizeof(pair)))
			break;
		if (pair[0] && string_equals(objects, pair[0], name))
			return values ? python_word(objects,
						    values + layout->values_items + 8 * *index)
				      : pair[1];
	}
	return 0;
}

uint64_t python_dict_search(const struct python_objects *objects, uint64_t dict, const char *key,
			    struct dict_bookmark *bookmark)
{
	if (!dict)
		return 0;
	uint64_t keys = python_word(objects, dict + objects->layout->dict_keys);
	if (keys != bookmark->keys)
		*bookmark = (struct dict_bookmark){ keys };
	return keys_get(objects, keys, python_word(objects, dict + objects->layout->dict_values),
			key, &bookmark->index);
}

uint64_t python_dict_get(const struct python_objects *objects, uint64_t dict, const char *key)
{
	return python_dict_search(objects, dict, key, &(struct dict_bookmark){ 0 });
}

uint64_t python_attribute(const struct python_objects *objects, uint64_t object, const char *name)
{
	const struct python_layout *layout = objects->layout;
	uint64_t type = python_type(objects, object);
	if (!type)
		return 0;
	uint64_t flags = python_word(objects, type + layout->type_flags);
	if (!(flags & layout->flag_managed_dict)) {
		int64_t offset = (int64_t)python_word(objects, type + layout->type_dict_offset);
		return offset > 0 ? python_dict_get(objects, python_word(objects, object + offset),
						    name)
				  : 0;
	}
	/* The dictionary lies before the object, and is only made when something asks for it. */
	uint64_t slot = object + layout->managed_dict, dict = python_word(objects, slot),
		 values = 0;
	if (dict && !(dict & 1))
		return python_dict_get(objects, dict, name);
	if (layout->minor == 11)
		values = python_word(objects, slot - sizeof(uint64_t));
	else if (layout->minor == 12 && dict)
		values = dict + 1;
	else if (flags & layout->flag_inline_values)
		values = object + python_word(objects, type + layout->type_basic_size);
	return values ? keys_get(objects, python_word(objects, type + layout->type_keys), values,
				 name, &(uint64_t){ 0 })
		      : 0;
}

void python_weak_set_each(const struct python_objects *objects, uint64_t weak_set,
			  void (*fn)(void *arg, uint64_t member), void *arg)
{
	const struct python_layout *layout = objects->layout;
	uint64_t set = python_attribute(objects, weak_set, "data");
	if (!set)
		return;
	uint64_t mask = python_word(objects, set + layout->set_mask);
	uint64_t table = python_word(objects, set + layout->set_table);
	struct {
		uint64_t key;
		int64_t hash; /* -1 where a key was removed. */
	} slots[SET_SLOTS_AT_ONCE];
	for (uint64_t i = 0; i <= mask && i < SET_SLOT_LIMIT; i += SET_SLOTS_AT_ONCE) {
		if (!chain_read(&objects->memory, table + i * sizeof(*slots), slots, sizeof(slots)))
			return;
		for (size_t k = 0; k < SET_SLOTS_AT_ONCE; k++)
			if (slots[k].key && slots[k].hash != -1)
				fn(arg,
				   python_word(objects, slots[k].key + layout->weakref_object));
	}
}
