/* Reads the objects of a live interpreter. Each function gives 0 for what is missing or unreadable.
 */
#pragma once

#include "runtimes/python/python.h"

struct python_objects {
	const struct python_layout *layout;
	struct chain_memory memory;
};

static inline uint64_t python_word(const struct python_objects *objects, uint64_t address)
{
	return chain_read_word(&objects->memory, address);
}

uint64_t python_type(const struct python_objects *objects, uint64_t object);
/* The value under a key that is a string. */
uint64_t python_dict_get(const struct python_objects *objects, uint64_t dict, const char *key);
/* The same for a key that is looked for again and again in a large dictionary. */
uint64_t python_dict_search(const struct python_objects *objects, uint64_t dict, const char *key,
			    struct dict_bookmark *bookmark);
/* One of the object's own attributes, not its class's. */
uint64_t python_attribute(const struct python_objects *objects, uint64_t object, const char *name);
/* Calls fn for each live member of a weakref.WeakSet. */
void python_weak_set_each(const struct python_objects *objects, uint64_t weak_set,
			  void (*fn)(void *arg, uint64_t member), void *arg);
