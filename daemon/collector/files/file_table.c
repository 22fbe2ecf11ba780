#include "collector/files/file_table.h"

#include <fcntl.h>
#include <search.h>

#include "symbols/finder.h"

#define OPEN_WAIT_S 3
/* Short processes may all be gone by the time that they are looked at. */
#define PENDING_LIMIT 4

struct file_entry {
	struct object *object; /* First: a pointer to an object's pointer serves as the key. */
	struct mapped_file file;
	unsigned pending; /* Jobs that will try to open it. */
	uint64_t used_ns;
};

struct open_job {
	struct job job;
	struct file_table *table;
	struct file_entry *entry;
	struct mapping_place place;
};

/* Leaves out what the writer fills in later: the generation, and the build id beside an inode. */
static int entry_compare(const void *left, const void *right)
{
	const struct object *a = *(struct object *const *)left, *b = *(struct object *const *)right;
	if (a->inode != b->inode)
		return a->inode < b->inode ? -1 : 1;
	if (a->device != b->device)
		return a->device < b->device ? -1 : 1;
	int order = strcmp(a->path, b->path);
	if (order || a->inode || a->path[0] != '/')
		return order;
	if (a->build_id_size != b->build_id_size)
		return a->build_id_size < b->build_id_size ? -1 : 1;
	return memcmp(a->build_id, b->build_id, sizeof(a->build_id));
}

static struct file_entry *table_find(struct file_table *table, struct object *object)
{
	struct file_entry **found = tfind(&object, &table->entries, entry_compare);
	if (found)
		(*found)->used_ns = now_ns();
	return found ? *found : NULL;
}

static struct file_entry *table_add(struct file_table *table, struct object *object)
{
	scoped_free struct file_entry *entry =
		table->count < table->capacity ? malloc(sizeof(*entry)) : NULL;
	if (!entry)
		return NULL;
	*entry = (struct file_entry){ object, { .fd = -ENOENT, .root_fd = -1 }, 0, now_ns() };
	if (!tsearch(entry, &table->entries, entry_compare))
		return NULL;
	object_get(object);
	table->count++;
	return take_ptr(entry);
}

static struct mapped_file object_open(const struct object *object,
				      const struct mapping_place *place)
{
	if (!object_is_perf_map(object))
		return mapped_file_open(object, place);
	return generated_code_open((uint32_t)strtoul(strchr(object->path, '-') + 1, NULL, 10));
}

static void open_job_run(struct job *base)
{
	scoped_free struct open_job *job = (struct open_job *)base;
	struct file_entry *entry = job->entry;
	struct mapped_file file = object_open(entry->object, &job->place), worse = file;
	pthread_mutex_lock(&job->table->lock);
	if (!entry->file.certain && (file.fd >= 0 || entry->file.fd < 0)) {
		worse = entry->file;
		entry->file = file;
	}
	entry->pending--;
	pthread_cond_broadcast(&job->table->opened);
	pthread_mutex_unlock(&job->table->lock);
	mapped_file_close(&worse);
}

void file_table_notice(struct file_table *table, struct object *object,
		       const struct mapping_place *place)
{
	struct open_job *job = NULL;
	pthread_mutex_lock(&table->lock);
	struct file_entry *entry = table_find(table, object) ?: table_add(table, object);
	if (entry && !entry->file.certain && entry->pending < PENDING_LIMIT &&
	    (job = malloc(sizeof(*job)))) {
		*job = (struct open_job){ { .run = open_job_run }, table, entry, *place };
		entry->pending++;
	}
	pthread_mutex_unlock(&table->lock);
	if (job)
		pool_add(&table->pool, &job->job);
}

void file_table_distrust(struct file_table *table, struct object *object)
{
	pthread_mutex_lock(&table->lock);
	struct file_entry *entry = table_find(table, object);
	if (entry)
		entry->file.certain = false;
	pthread_mutex_unlock(&table->lock);
}

void file_table_keep(struct file_table *table, struct object *object)
{
	pthread_mutex_lock(&table->lock);
	table_find(table, object);
	pthread_mutex_unlock(&table->lock);
}

struct sweep {
	uint64_t before_ns;
	VEC(struct file_entry *) unused;
};

static void sweep_visit(const void *node, VISIT visit, void *arg)
{
	struct sweep *sweep = arg;
	struct file_entry *entry = *(struct file_entry *const *)node;
	if ((visit == postorder || visit == leaf) && !entry->pending &&
	    entry->used_ns < sweep->before_ns)
		(void)vec_push(&sweep->unused, entry);
}

void file_table_sweep(struct file_table *table, uint64_t age_ns)
{
	uint64_t now = now_ns();
	struct sweep sweep = { .before_ns = now - MIN(now, age_ns) };
	pthread_mutex_lock(&table->lock);
	twalk_r(table->entries, sweep_visit, &sweep);
	vec_for_each(&sweep.unused, entry)
		tdelete(*entry, &table->entries, entry_compare);
	table->count -= sweep.unused.count;
	pthread_mutex_unlock(&table->lock);
	vec_for_each(&sweep.unused, entry) {
		mapped_file_close(&(*entry)->file);
		object_put((*entry)->object);
		free(*entry);
	}
	vec_deinit(&sweep.unused);
}

static int duplicate(int fd)
{
	if (fd < 0)
		return fd;
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return copy < 0 ? -errno : copy;
}

/* A copy of the entry's file with descriptors of its own. False if there is no entry. */
static bool table_copy(struct file_table *table, struct object *object, struct mapped_file *ret)
{
	struct timespec deadline;
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += OPEN_WAIT_S;
	pthread_mutex_lock(&table->lock);
	struct file_entry *entry;
	bool late = false;
	while ((entry = table_find(table, object)) && entry->pending && !entry->file.certain &&
	       !late)
		late = pthread_cond_clockwait(&table->opened, &table->lock, CLOCK_MONOTONIC,
					      &deadline);
	if (entry) {
		*ret = entry->file;
		ret->fd = late && ret->fd < 0 ? -ETIMEDOUT : duplicate(ret->fd);
		ret->root_fd = duplicate(ret->root_fd);
	}
	pthread_mutex_unlock(&table->lock);
	return entry;
}

/*
 * For an object that no target was seen to map, such as the generated code that a fork inherits.
 * Only the asker says that it is a target's, and these threads can enter any process's root.
 */
static struct mapped_file unseen_open(const struct file_table *table, const struct object *object)
{
	struct mapped_file file = object_open(object, &(struct mapping_place){ 0 });
	uid_t client = table->pool.client.uid;
	if (file.fd >= 0 && object_is_perf_map(object) && client != geteuid() &&
	    client != file.uid) {
		mapped_file_close(&file);
		file.fd = -EACCES;
	}
	return file;
}

int file_table_open(struct file_table *table, struct object *object)
{
	if (!strcmp(object->path, KERNEL_OBJECT))
		return open_regular("/proc/kallsyms");
	if (!strcmp(object->path, VDSO_OBJECT))
		return open_own_vdso();
	scoped(mapped_file_close) struct mapped_file file = { .fd = -1, .root_fd = -1 };
	if (!table_copy(table, object, &file))
		file = unseen_open(table, object);
	if (path_is_jitdump(object->path))
		return only_jitdump(take_fd(file.fd));
	return object_is_perf_map(object) ? generated_code_open_map(&file) : take_fd(file.fd);
}

int file_table_open_path(struct file_table *table, struct object *object, const char *path)
{
	scoped(mapped_file_close) struct mapped_file file = { .fd = -1, .root_fd = -1 };
	table_copy(table, object, &file);
	return file.fd == -ETIMEDOUT ? -ETIMEDOUT : elf_path_open(file.root_fd, path);
}

struct tracer_error *file_table_init(struct file_table *table, const struct credentials *client,
				     size_t capacity)
{
	*table = (struct file_table){ .lock = PTHREAD_MUTEX_INITIALIZER,
				      .opened = PTHREAD_COND_INITIALIZER,
				      .capacity = capacity };
	return pool_init(&table->pool, client);
}
