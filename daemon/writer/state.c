/* What modules may ask of their writer, and tell it. */
#include "writer/state.h"

const struct recording *writer_recording(const struct writer *writer)
{
	return writer->recording;
}

struct encoder *writer_encoder(const struct writer *writer)
{
	return writer->encoder;
}

struct model *writer_model(struct writer *writer)
{
	return &writer->model;
}

void *writer_module(const struct writer *writer, const struct module_ops *ops)
{
	const struct module *module = map_get(&writer->modules_by_ops, (uintptr_t)ops);
	return module && module->active ? module->state : NULL;
}

int writer_channel(const struct writer *writer, const char *name)
{
	vec_for_each(writer->channels, channel)
		if (!strcmp(channel->name, name))
			return channel->fd;
	return -1;
}

void writer_watch(struct writer *writer, int fd)
{
	if (!vec_push(&writer->watched, (struct pollfd){ .fd = fd, .events = POLLIN }))
		writer_fail(writer, tracer_error_nomem());
}

void writer_unwatch(struct writer *writer, int fd)
{
	for (size_t i = writer->watched.count - 1; i > WATCHED_DOORBELL; i--)
		if (writer->watched.items[i].fd == fd)
			writer->watched.items[i] = writer->watched.items[--writer->watched.count];
}

void writer_fail(struct writer *writer, struct tracer_error *err)
{
	if (writer->error)
		tracer_error_destroy(err);
	else
		writer->error = err;
}

void writer_request_stop(struct writer *writer, const char *reason)
{
	if (!writer->asked_to_stop)
		writer_reply(writer, "stop", json_pack("{ss}", "reason", reason));
	writer->asked_to_stop = true;
}

void writer_reply(struct writer *writer, const char *type, json_t *fields)
{
	scoped_message message = { 0 };
	struct tracer_error *err =
		message_init(&message, type, fields) ?: message_offer(writer->socket, &message);
	/* Not writer_fail(), which is the main thread's. The collector then ends the recording. */
	if (err)
		message_post_error(writer->socket, err);
}

uint64_t writer_time(const struct writer *writer)
{
	return writer->time;
}

void writer_request_segment(struct writer *writer)
{
	writer->wants_segment = true;
}
