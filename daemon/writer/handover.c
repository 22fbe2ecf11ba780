#include "writer/handover.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/io.h"
#include "sys/descriptors.h"

#define HANDOVER_SIZE_LIMIT (4 * MIB)
#define HANDOVER_FORMAT "{so so sI sI so sb so so sb si si si so}"

static json_t *numbers_pack(const uint32_t *numbers, size_t count)
{
	json_t *array = json_array();
	for (size_t i = 0; i < count; i++)
		json_array_append_new(array, json_integer(numbers[i]));
	return array;
}

static uint32_t number_at(const json_t *array, size_t index)
{
	return (uint32_t)json_integer_value(json_array_get(array, index));
}

#define numbers_unpack(array, vec)                                      \
	({                                                              \
		bool stored_ = true;                                    \
		for (size_t i_ = 0; i_ < json_array_size(array); i_++)  \
			stored_ &= vec_push(vec, number_at(array, i_)); \
		stored_;                                                \
	})

static struct tracer_error *keep_only(const struct message *request, const channel_list *channels,
				      const int *others, size_t other_count)
{
	scoped_vec VEC(int) kept = { 0 };
	bool ok = true;
	for (size_t i = 0; i < other_count; i++)
		ok &= vec_push(&kept, others[i]);
	for (size_t i = 0; i < request->fd_count; i++)
		ok &= vec_push(&kept, request->fds[i]);
	vec_for_each(channels, channel)
		ok &= vec_push(&kept, channel->fd);
	if (!ok)
		return tracer_error_nomem();
	vec_for_each(&kept, fd)
		if (fcntl(*fd, F_SETFD, 0) < 0)
			return tracer_error_create(errno, "pass a descriptor to the writer");
	return close_fds_except(kept.items, kept.count);
}

struct tracer_error *handover_write(const struct recording *recording, const struct queue *queue,
				    const channel_list *channels, int socket, int *ret)
{
	const struct message *request = &recording->request;
	const struct credentials *client = &recording->client;
	json_t *named = json_object();
	vec_for_each(channels, channel)
		json_object_set_new(named, channel->name, json_integer(channel->fd));
	json_auto_t *all =
		json_pack(HANDOVER_FORMAT, "request", json_incref(request->body), "fds",
			  numbers_pack((const uint32_t *)request->fds, request->fd_count), "uid",
			  (json_int_t)client->uid, "gid", (json_int_t)client->gid, "groups",
			  numbers_pack(client->groups.items, client->groups.count), "restricted",
			  recording->restricted, "pids",
			  numbers_pack(recording->pids.items, recording->pids.count), "tids",
			  numbers_pack(recording->tids.items, recording->tids.count), "all",
			  recording->all, "cgroup", recording->cgroup_fd, "queue", queue->memory,
			  "doorbell", queue->doorbell, "channels", named);
	scoped_free char *text = json_dumps(all, JSON_COMPACT);
	if (!text)
		return tracer_error_nomem();
	scoped_fd file = memfd_create("tracer-handover", 0);
	int errnum = file < 0 ? errno : write_all(file, text, strlen(text));
	if (errnum)
		return tracer_error_create(errnum, "hand the request to the writer");
	int others[] = { socket, file, queue->memory, queue->doorbell };
	TRY(keep_only(request, channels, others, ARRAY_SIZE(others)));
	*ret = take_fd(file);
	return NULL;
}

struct tracer_error *handover_read(int fd, struct handover *ret)
{
	scoped_fd file = fd;
	off_t size = lseek(file, 0, SEEK_END);
	scoped_free char *text =
		size > 0 && size < (off_t)HANDOVER_SIZE_LIMIT ? malloc(size) : NULL;
	if (!text || pread(file, text, size, 0) != size)
		return tracer_error_create(errno ?: EIO, "read the writer's request");

	struct recording *recording = &ret->recording;
	json_t *fds, *groups, *pids, *tids, *channels;
	json_int_t uid, gid;
	int restricted, all, queue_memory, doorbell;
	ret->text = json_loadb(text, size, 0, NULL);
	if (json_unpack(ret->text, HANDOVER_FORMAT, "request", &recording->request.body, "fds",
			&fds, "uid", &uid, "gid", &gid, "groups", &groups, "restricted",
			&restricted, "pids", &pids, "tids", &tids, "all", &all, "cgroup",
			&recording->cgroup_fd, "queue", &queue_memory, "doorbell", &doorbell,
			"channels", &channels))
		return tracer_error_create(-EBADMSG, "the writer's request is malformed");
	recording->options = json_object_get(recording->request.body, "options");
	recording->client = (struct credentials){ (uid_t)uid, (gid_t)gid };
	recording->restricted = restricted;
	recording->all = all;
	recording->control_fd = -1;
	recording->request.fd_count = MIN(json_array_size(fds), MESSAGE_FD_LIMIT);
	for (size_t i = 0; i < recording->request.fd_count; i++)
		recording->request.fds[i] = (int)number_at(fds, i);

	bool ok = numbers_unpack(groups, &recording->client.groups) &&
		  numbers_unpack(pids, &recording->pids) && numbers_unpack(tids, &recording->tids);
	const char *name;
	json_t *number;
	json_object_foreach(channels, name, number)
		ok &= vec_push(&ret->channels,
			       (struct channel){ name, (int)json_integer_value(number) });
	return ok ? queue_adopt(&ret->queue, queue_memory, doorbell) : tracer_error_nomem();
}
