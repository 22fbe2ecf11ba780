#include "writer/stacks/remote_finder.h"

#include "base/util.h"
#include "symbols/inspection.h"
#include "symbols/packet.h"

#define REPLY_WAIT_NS (5 * SEC)

static bool remote_send(struct remote_finder *remote, uint64_t serial, enum file_request kind,
			const struct object *object, const char *path)
{
	scoped(buf_deinit) struct buf identity = { 0 }, request = { 0 };
	if (object)
		identity_put(&identity, object);
	buf_put(&request, &serial, sizeof(serial));
	buf_put_varint(&request, kind);
	buf_put_sized(&request, buf_bytes(&identity));
	buf_put_sized(&request, bytes_of_string(path));
	return !request.failed && request.size <= FILE_REQUEST_SIZE_LIMIT &&
	       packet_send(remote->channel, request.data, request.size, -1);
}

int remote_reply_await(int channel, uint64_t serial)
{
	/* Replies may still come for a request that timed out, or a worker that died. */
	while (socket_wait(channel, serial + REPLY_WAIT_NS)) {
		struct file_reply reply;
		scoped_fd fd = -1;
		if (packet_receive(channel, &reply, sizeof(reply), &fd) != sizeof(reply))
			return -EPIPE;
		if (reply.serial == serial)
			return fd >= 0 ? take_fd(fd) : -(int)(reply.error ?: EMFILE);
	}
	return -ETIMEDOUT;
}

static int remote_ask(struct remote_finder *remote, enum file_request kind,
		      const struct object *object, const char *path)
{
	uint64_t serial = now_ns();
	return remote_send(remote, serial, kind, object, path)
		       ? remote_reply_await(remote->channel, serial)
		       : -EPIPE;
}

int remote_finder_open(struct remote_finder *remote, const struct object *object)
{
	return remote_ask(remote, FILE_OBJECT, object, "");
}

static int remote_open_object(struct finder *finder, const struct object *object)
{
	scoped_fd fd = remote_finder_open((struct remote_finder *)finder, object);
	struct stat status;
	if (fd >= 0 && object->inode && !object->build_id_size &&
	    (fstat(fd, &status) < 0 || file_generation(&status) != object->generation))
		return -ESTALE;
	return take_fd(fd);
}

static int remote_open_path(struct finder *finder, const struct object *object, const char *path)
{
	return remote_ask((struct remote_finder *)finder, FILE_AT_PATH, object, path);
}

void remote_finder_tell(struct remote_finder *remote, enum file_request kind,
			const struct object *object)
{
	remote_send(remote, 0, kind, object, "");
}

void remote_finder_init(struct remote_finder *remote, int channel)
{
	*remote = (struct remote_finder){ .finder = { .open_object = remote_open_object,
						      .open_path = remote_open_path },
					  .channel = channel };
}
