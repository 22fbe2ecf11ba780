/*
 * Spreads a recording over files, each a whole trace. The writer can open nothing, so it asks the
 * daemon for the next file, and changes over where the next segment begins.
 */
#include <fcntl.h>

#include "format/file_sink.h"
#include "writer/services/attachments.h"
#include "writer/writer.h"

#define SEGMENT_MAX_SIZE (4 * MIB)

struct rotation {
	struct sink sink;
	struct writer *writer;
	uint64_t size_limit, time_limit;

	/* The encoder's thread's. */
	struct file_sink file;
	uint64_t segment_time; /* When the last segment began. */
	uint64_t repeated;     /* The bytes that this file has from earlier ones. */

	/* Shared. The writer's thread sets changing, then next_fd; the encoder's clears them. */
	uint64_t size, opened;
	int next_fd;
	bool changing;
};

static struct tracer_error *change_file(struct rotation *rotation, int next,
					const struct chunk *first)
{
	struct file_sink *file = &rotation->file;
	int fd = file->fd;
	TRY(file_sink_finish(file));
	file_sink_deinit(file);
	file_sink_init(file, fd);
	/* The request owns this number. Kept open, a deleted file would keep its disk space. */
	if (dup3(next, fd, O_CLOEXEC) < 0)
		return tracer_error_create(errno, "change to the next file");
	TRY(file->sink.write(&file->sink, first));
	uint64_t before = file->size;
	scoped(attachment_list_deinit) struct attachment_list attachments = { 0 };
	/* The new segment may not have said yet that it needs what the last one did. */
	attachments_expire(rotation->writer, rotation->segment_time);
	TRY(attachment_list_take(&attachments, rotation->writer));
	TRY(attachment_list_write(&attachments, &file->sink));
	rotation->repeated = file->size - before;
	rotation->segment_time = first->header.first_time;
	__atomic_store_n(&rotation->size, 0, __ATOMIC_RELAXED);
	__atomic_store_n(&rotation->opened, now_ns(), __ATOMIC_RELAXED);
	__atomic_store_n(&rotation->changing, false, __ATOMIC_RELEASE);
	return NULL;
}

static struct tracer_error *rotation_write(struct sink *sink, const struct chunk *chunk)
{
	struct rotation *rotation = (struct rotation *)sink;
	struct file_sink *file = &rotation->file;
	if (chunk->header.type == CHUNK_ATTACHMENT)
		TRY(attachments_keep(rotation->writer, chunk));
	if (chunk->header.type == CHUNK_SEGMENT && file->size) {
		scoped_fd next = __atomic_exchange_n(&rotation->next_fd, -1, __ATOMIC_ACQ_REL);
		if (next >= 0)
			return change_file(rotation, next, chunk);
	}
	if (chunk->header.type == CHUNK_SEGMENT)
		rotation->segment_time = chunk->header.first_time;
	TRY(file->sink.write(&file->sink, chunk));
	__atomic_store_n(&rotation->size, file->size - rotation->repeated, __ATOMIC_RELAXED);
	return NULL;
}

static struct tracer_error *rotation_finish(struct sink *sink)
{
	return file_sink_finish(&((struct rotation *)sink)->file);
}

static void rotation_poll(struct writer *writer, void *state)
{
	struct rotation *rotation = state;
	if (__atomic_load_n(&rotation->changing, __ATOMIC_ACQUIRE))
		return;
	uint64_t age = now_ns() - __atomic_load_n(&rotation->opened, __ATOMIC_RELAXED);
	if (age < rotation->time_limit &&
	    __atomic_load_n(&rotation->size, __ATOMIC_RELAXED) < rotation->size_limit)
		return;
	__atomic_store_n(&rotation->changing, true, __ATOMIC_RELAXED);
	writer_reply(writer, "rotate", NULL);
}

static bool rotation_message(struct writer *writer, void *state, const struct message *message)
{
	struct rotation *rotation = state;
	if (!message_is(message, "output"))
		return false;
	int next = fcntl(message_fd(message, "output", 0), F_DUPFD_CLOEXEC, 0);
	if (next < 0)
		writer_fail(writer, tracer_error_create(errno, "take the next file"));
	__atomic_store_n(&rotation->next_fd, next, __ATOMIC_RELEASE);
	writer_request_segment(writer);
	return true;
}

static struct tracer_error *rotation_init(struct writer *writer, void *state, bool *active)
{
	const struct recording *recording = writer_recording(writer);
	struct rotation *rotation = state;
	*rotation = (struct rotation){
		.sink.write = rotation_write,
		.writer = writer,
		.size_limit = recording_number(recording, "rotate_size"),
		.time_limit = recording_number(recording, "rotate_time") ?: UINT64_MAX,
		.opened = now_ns(),
		.next_fd = -1,
	};
	*active = rotation->size_limit;
	if (!*active)
		return NULL;
	file_sink_init(&rotation->file, message_fd(&recording->request, "output", 0));
	writer_redirect(writer, &rotation->sink, rotation_finish, SEGMENT_MAX_SIZE);
	return NULL;
}

static void rotation_deinit(struct writer *writer, void *state)
{
	struct rotation *rotation = state;
	close_if_open(&rotation->next_fd);
	file_sink_deinit(&rotation->file);
}

static const struct module_ops rotation_module = {
	.name = "rotate",
	.state_size = sizeof(struct rotation),
	.init = rotation_init,
	.poll = rotation_poll,
	.message = rotation_message,
	.deinit = rotation_deinit,
};
REGISTER(modules, rotation_module);
