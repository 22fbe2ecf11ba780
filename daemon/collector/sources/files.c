/*
 * Opens each object as soon as its mapping is seen, while the process and the file are still there,
 * and hands files to the writer and its symbol readers when they ask.
 */
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/map.h"
#include "collector/collector.h"
#include "collector/files/file_server.h"
#include "symbols/finder.h"

#define PARENT_LIFE_S 10
#define DESCRIPTOR_ROOM 8192
#define HELD_FILE_LIMIT 65536

struct files {
	struct file_server *server;
	struct map parents; /* By pid: the second of the fork << 32 | the parent. */
	uint64_t swept_s;
};

/* Gives the number of descriptors that the collector may have. */
static size_t descriptors_prepare(int any_fd)
{
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	/*
	 * Once there are threads, each doubling of the kernel's table of descriptors stops them all
	 * for an RCU grace period, in which a short process and its file can both go.
	 */
	int last = (int)MIN(limit.rlim_max, DESCRIPTOR_ROOM) - 1;
	int fd = fcntl(any_fd, F_DUPFD_CLOEXEC, last);
	close_if_open(&fd);
	return limit.rlim_max;
}

static struct tracer_error *files_prepare(struct collector *collector, void *state, bool *active)
{
	struct files *files = state;
	/* Its threads may be stuck in a file system, so it lasts until the process ends. */
	static struct file_server server;
	*active = true;
	files->server = &server;
	for (int i = 0; i < FILE_CHANNEL_COUNT; i++)
		TRY(collector_channel(collector, file_channel_name(i),
				      &files->server->channels[i]));
	/* A file and its root take two, and half are left for the other sources. */
	size_t capacity = MIN(descriptors_prepare(files->server->channels[0]) / 4, HELD_FILE_LIMIT);
	return file_table_init(&files->server->table, &collector_recording(collector)->client,
			       capacity);
}

static struct tracer_error *files_start(struct collector *collector, void *state)
{
	return file_server_start(((struct files *)state)->server);
}

static struct object *mapping_object(const struct tracer_event *event)
{
	char path[PATH_MAX];
	bytes_to_string(event_bytes(event, event->mapping.path), path, sizeof(path));
	if (!strcmp(path, VDSO_OBJECT) && vdso_is_32bit(event->mapping.start))
		return object_create(bytes_of_string(VDSO32_OBJECT), bytes_of_string(""));
	if (path_is_anonymous(path))
		return perf_map_object(event->pid);
	if (path[0] != '/')
		return NULL;
	struct object *object =
		object_create(bytes_of_string(path), event_bytes(event, event->mapping.build_id));
	if (object) {
		object->device = event->mapping.device;
		object->inode = event->mapping.inode;
	}
	return object;
}

static void files_notice(struct files *files, const struct tracer_event *event)
{
	struct mapping_place place = {
		.pid = event->pid,
		.tid = event->tid,
		.start = event->mapping.start,
		.end = event->mapping.start + event->mapping.size,
	};
	const struct map_entry *parent = map_find(&files->parents, event->pid);
	for (size_t i = 0; parent && i < RELATIVE_LIMIT; i++) {
		place.ancestors[i] = (uint32_t)parent->value;
		parent = map_find(&files->parents, place.ancestors[i]);
	}
	struct object *object = mapping_object(event);
	if (object)
		file_table_notice(&files->server->table, object, &place);
	object_put(object);
}

/* Its pid may have been another's, with another perf map. */
static void files_new_program(struct files *files, uint32_t pid)
{
	struct object *object = perf_map_object(pid);
	if (object)
		file_table_distrust(&files->server->table, object);
	object_put(object);
}

static void files_observe(struct collector *collector, void *state,
			  const struct tracer_event *event)
{
	struct files *files = state;
	bool leader = event->pid == event->tid;
	if (event->kind == EVENT_mapping && (event->mapping.prot & PROT_EXEC)) {
		files_notice(files, event);
	} else if (event->kind == EVENT_fork && leader) {
		struct map_entry *entry = map_insert(&files->parents, event->pid);
		if (entry)
			entry->value = event->time / SEC << 32 | event->fork.parent_pid;
		files_new_program(files, event->pid);
	} else if (event->kind == EVENT_exec) {
		files_new_program(files, event->pid);
	}
}

/* Exits remove nothing, since a process's mappings may be drained after its exit. */
static struct tracer_error *files_drain(struct collector *collector, void *state)
{
	struct files *files = state;
	uint64_t now_s = now_ns() / SEC;
	if (now_s - files->swept_s < PARENT_LIFE_S)
		return NULL;
	scoped_vec VEC(uint64_t) gone = { 0 };
	map_for_each(&files->parents, entry)
		if (entry->value >> 32 < files->swept_s &&
		    !collector_is_target(collector, (uint32_t)entry->key, UINT64_MAX))
			(void)vec_push(&gone, entry->key);
	vec_for_each(&gone, pid)
		map_remove(&files->parents, *pid);
	files->swept_s = now_s;
	return NULL;
}

static void files_deinit(struct collector *collector, void *state)
{
	map_deinit(&((struct files *)state)->parents);
}

static const struct source_ops files_source = {
	.name = "files",
	.state_size = sizeof(struct files),
	.prepare = files_prepare,
	.start = files_start,
	.observe = files_observe,
	.drain = files_drain,
	.deinit = files_deinit,
};
REGISTER(sources, files_source);
