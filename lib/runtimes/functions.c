#include "runtimes/functions.h"

#include "base/util.h"

#define TABLE_SIZE_GOAL (48 * MIB)
#define ENTRY_OVERHEAD 128
#define TEXT_SIZE_LIMIT 4096

static struct object *table_find(struct function_table *table, struct bytes key, struct bytes name,
				 struct bytes file)
{
	uint32_t id = table->size < 2 * TABLE_SIZE_GOAL
			      ? intern_add(&table->keys, key.data, key.size)
			      : intern_find(&table->keys, key.data, key.size);
	if (!id || !vec_ensure(&table->objects, id + 1))
		return NULL;
	if (!table->objects.items[id]) {
		table->objects.items[id] = object_create_function(name, file);
		table->size += 2 * key.size + ENTRY_OVERHEAD;
	}
	return table->objects.items[id];
}

static struct bytes text_of(struct bytes bytes)
{
	if (!bytes.size)
		return bytes_of_string("");
	bytes.size = strnlen((const char *)bytes.data, MIN(bytes.size, TEXT_SIZE_LIMIT));
	return bytes;
}

struct object *function_table_add(struct function_table *table, struct bytes name,
				  struct bytes file)
{
	unsigned char key[2 * TEXT_SIZE_LIMIT + 1];
	name = text_of(name);
	file = text_of(file);
	memcpy(key, name.data, name.size);
	key[name.size] = 0;
	memcpy(key + name.size + 1, file.data, file.size);
	pthread_mutex_lock(&table->lock);
	struct object *object =
		table_find(table, (struct bytes){ key, name.size + 1 + file.size }, name, file);
	pthread_mutex_unlock(&table->lock);
	return object;
}

bool function_table_is_full(const struct function_table *table)
{
	return table->size > TABLE_SIZE_GOAL;
}

void function_table_clear(struct function_table *table)
{
	vec_for_each(&table->objects, object)
		object_put(*object);
	vec_deinit(&table->objects);
	intern_deinit(&table->keys);
	table->size = 0;
}
