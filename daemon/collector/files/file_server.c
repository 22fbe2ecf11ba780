#include "collector/files/file_server.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>

#include "symbols/inspection.h"
#include "symbols/packet.h"

/* Names are asked for a second or so after a process has gone, and later on a busy machine. */
#define UNUSED_LIMIT_NS (20 * SEC)

struct request_job {
	struct job job;
	struct file_server *server;
	int channel;
	uint64_t serial;
	struct object *object;
	char path[PATH_MAX]; /* Empty for the object's own file. */
};

/* fd may be -errno. An asker that lets its replies pile up loses the next ones. */
static void reply_send(int channel, uint64_t serial, int fd)
{
	struct file_reply reply = { serial, fd < 0 ? -fd : 0 };
	packet_send(channel, &reply, sizeof(reply), fd);
}

static void request_job_run(struct job *base)
{
	scoped_free struct request_job *job = (struct request_job *)base;
	struct file_table *table = &job->server->table;
	scoped_fd fd = job->path[0] ? file_table_open_path(table, job->object, job->path)
				    : file_table_open(table, job->object);
	reply_send(job->channel, job->serial, fd);
	object_put(job->object);
	__atomic_sub_fetch(&job->server->backlog, 1, __ATOMIC_RELAXED);
}

static bool server_queue(struct file_server *server, int channel, uint64_t serial,
			 struct object *object, struct bytes path)
{
	if (__atomic_load_n(&server->backlog, __ATOMIC_RELAXED) >= FILE_REQUEST_BACKLOG)
		return false;
	struct request_job *job = malloc(sizeof(*job));
	if (!job)
		return false;
	*job = (struct request_job){ .job.run = request_job_run,
				     .server = server,
				     .channel = channel,
				     .serial = serial,
				     .object = object_get(object) };
	bytes_to_string(path, job->path, sizeof(job->path));
	__atomic_add_fetch(&server->backlog, 1, __ATOMIC_RELAXED);
	pool_add(&server->table.pool, &job->job);
	return true;
}

static void server_take(struct file_server *server, int channel, struct bytes request)
{
	struct cursor cur = cursor_of(request);
	uint64_t serial = cursor_u64(&cur), kind = cursor_varint(&cur);
	struct object *object = identity_read(cursor_sized(&cur));
	if (kind == FILE_SWEEP)
		file_table_sweep(&server->table, UNUSED_LIMIT_NS);
	else if (object && kind == FILE_KEEP)
		file_table_keep(&server->table, object);
	else if (object && !server_queue(server, channel, serial, object, cursor_sized(&cur)))
		reply_send(channel, serial, -EBUSY);
	object_put(object);
}

/* Or its asker would wait for each reply in vain. */
static void channel_end(struct pollfd *channel)
{
	shutdown(take_fd(channel->fd), SHUT_RDWR);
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
				channel_end(&channels[i]);
		}
	}
	for (size_t i = 0; i < FILE_CHANNEL_COUNT; i++)
		channel_end(&channels[i]);
	return NULL;
}

struct tracer_error *file_server_start(struct file_server *server)
{
	for (size_t i = 0; i < FILE_CHANNEL_COUNT; i++)
		if (fcntl(server->channels[i], F_SETFL, O_NONBLOCK) < 0)
			return tracer_error_create(errno, "set up the channel that serves files");
	int failure = thread_start(server_listen, server);
	return failure ? tracer_error_create(failure, "start the thread that serves files") : NULL;
}
