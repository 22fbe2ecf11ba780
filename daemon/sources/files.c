/*
 * Opens each object as soon as its mapping is seen, while the process and the file are still there,
 * and hands files to the writer and its symbol readers when they ask.
 */
#include <limits.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/map.h"
#include "collector.h"
#include "files/file_table.h"
#include "files/protocol.h"
#include "symbols/inspection.h"
#include "symbols/packet.h"

/* Names are asked for a second or so after a process has gone, and later on a busy machine. */
#define UNUSED_LIMIT_NS (20 * SEC)
#define PARENT_LIMIT 65536

/* Shared with threads that are never joined, so it lasts as long as the collector. */
struct file_server {
	struct file_table table;
	int channels[FILE_CHANNEL_COUNT];
};

struct files {
	struct file_server *server;
	struct map parents; /* By pid. */
};

struct request_job {
	struct job job;
	struct file_table *table;
	int channel;
	uint64_t serial;
	struct object *object;
	char path[PATH_MAX]; /* Empty for the object's own file. */
};

static void request_job_run(struct job *base)
{
	scoped_free struct request_job *job = (struct request_job *)base;
	scoped_fd fd = job->path[0] ? file_table_open_path(job->table, job->object, job->path)
				    : file_table_open(job->table, job->object);
	struct file_reply reply = { job->serial, fd < 0 ? -fd : 0 };
	packet_send(job->channel, &reply, sizeof(reply), fd);
	object_put(job->object);
}

static void server_take(struct file_server *server, int channel, struct bytes request)
{
	struct cursor cur = cursor_of(request);
	uint64_t serial = cursor_u64(&cur), kind = cursor_varint(&cur);
	struct object *object = identity_read(cursor_sized(&cur));
	struct request_job *job;
	if (kind == FILE_SWEEP) {
		file_table_sweep(&server->table, UNUSED_LIMIT_NS);
	} else if (object && kind == FILE_KEEP) {
		file_table_keep(&server->table, object);
	} else if (object && (job = malloc(sizeof(*job)))) {
		*job = (struct request_job){ .job.run = request_job_run,
					     .table = &server->table,
					     .channel = channel,
					     .serial = serial,
					     .object = take_ptr(object) };
		bytes_to_string(cursor_sized(&cur), job->path, sizeof(job->path));
		pool_add(&server->table.pool, &job->job);
	}
	object_put(object);
}

static void *server_listen(void *arg)
{
	struct file_server *server = arg;
	struct pollfd channels[FILE_CHANNEL_COUNT];
	for (size_t i = 0; i < FILE_CHANNEL_COUNT; i++)
		channels[i] = (struct pollfd){ .fd = server->channels[i], .events = POLLIN };
	while (TEMP_FAILURE_RETRY(poll(channels, FILE_CHANNEL_COUNT, -1)) > 0) {
		for (size_t i = 0; i < FILE_CHANNEL_COUNT; i++) {
			unsigned char request[FILE_REQUEST_SIZE_LIMIT];
			if (!channels[i].revents)
				continue;
			ssize_t size = read(channels[i].fd, request, sizeof(request));
			if (size > 0)
				server_take(server, channels[i].fd,
					    (struct bytes){ request, (size_t)size });
			else if (!size || errno != EAGAIN)
				channels[i].fd = -1;
		}
	}
	return NULL;
}

static struct tracer_error *files_prepare(struct collector *collector, void *state, bool *active)
{
	struct files *files = state;
	*active = true;
	files->server = calloc(1, sizeof(*files->server));
	if (!files->server)
		return tracer_error_nomem();
	TRY(file_table_init(&files->server->table, &collector_recording(collector)->client));
	for (int i = 0; i < FILE_CHANNEL_COUNT; i++)
		TRY(collector_channel(collector, file_channel_name(i),
				      &files->server->channels[i]));
	/* A descriptor for each object of each target. */
	struct rlimit limit;
	if (!getrlimit(RLIMIT_NOFILE, &limit))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	return NULL;
}

static struct tracer_error *files_start(struct collector *collector, void *state)
{
	int failure = thread_start(server_listen, ((struct files *)state)->server);
	return failure ? tracer_error_create(failure, "start the thread that serves files") : NULL;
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
		parent = map_find(&files->parents, parent->value);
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
			entry->value = event->fork.parent_pid;
		files_new_program(files, event->pid);
	} else if (event->kind == EVENT_exec) {
		files_new_program(files, event->pid);
	}
}

/* Exits remove nothing, since a process's mappings may be drained after its exit. */
static struct tracer_error *files_drain(struct collector *collector, void *state)
{
	struct files *files = state;
	if (files->parents.count > PARENT_LIMIT) {
		map_deinit(&files->parents);
		files->parents = (struct map){ 0 };
	}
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
