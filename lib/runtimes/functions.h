/*
 * The functions that runtimes have named, shared by all processes of a recording. Each is an object
 * whose path is its source file, so that frames carry their names with them. Any thread may add.
 */
#pragma once

#include <pthread.h>

#include "base/intern.h"
#include "format/object.h"

/* A zeroed one is empty. */
struct function_table {
	pthread_mutex_t lock;
	struct intern keys;
	VEC(struct object *) objects; /* By the ids of the keys. */
	size_t size;
};

/* Borrowed until the next clear. NULL without memory, or if the table is far beyond full. */
struct object *function_table_add(struct function_table *table, struct bytes name,
				  struct bytes file);
/* These two are for when no other thread uses the table. */
bool function_table_is_full(const struct function_table *table);
void function_table_clear(struct function_table *table);
