/* The open files of the objects that targets map. Any thread may call these functions. */
#pragma once

#include "collector/files/mapped_file.h"
#include "collector/files/pool.h"

struct file_table {
	pthread_mutex_t lock;
	pthread_cond_t opened;
	struct pool pool;
	void *entries; /* A search tree. */
	size_t count, capacity;
};

/* Objects past the capacity are not held, and are opened by their paths when asked for. */
struct tracer_error *file_table_init(struct file_table *table, const struct credentials *client,
				     size_t capacity);

/* Has a thread open the object's file, unless it is open. Never waits for a file system. */
void file_table_notice(struct file_table *table, struct object *object,
		       const struct mapping_place *place);
/* Makes the next notice open it anew. */
void file_table_distrust(struct file_table *table, struct object *object);
void file_table_keep(struct file_table *table, struct object *object);
/* Closes what has been of no interest for this long. */
void file_table_sweep(struct file_table *table, uint64_t age_ns);

/* For the pool's threads. These give a new descriptor, or -errno. */
int file_table_open(struct file_table *table, struct object *object);
int file_table_open_path(struct file_table *table, struct object *object, const char *path);
