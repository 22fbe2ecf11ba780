#include "control/message.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#define ERROR_TEXT_LIMIT 4096

union fd_control {
	struct cmsghdr header;
	char space[CMSG_SPACE(MESSAGE_FD_LIMIT * sizeof(int))];
};

json_t *message_text(const char *text, size_t limit)
{
	size_t size = strnlen(text, limit + 1);
	/* A cut goes between characters. */
	if (size > limit)
		for (size = limit; size && limit - size < 3 && (text[size] & 0xc0) == 0x80;)
			size--;
	json_t *string = json_stringn(text, size);
	if (string)
		return string;
	string = json_stringn_nocheck(text, size);
	for (char *c = (char *)json_string_value(string); c && *c; c++)
		if (*c & 0x80)
			*c = '?';
	return string;
}

struct tracer_error *message_init(struct message *message, const char *type, json_t *fields)
{
	json_auto_t *body = fields ? fields : json_object();
	if (json_object_set_new(body, "version", json_integer(PROTOCOL_VERSION)) ||
	    json_object_set_new(body, "type", json_string(type)))
		return tracer_error_nomem();
	message->body = take_ptr(body);
	message->fd_count = 0;
	return NULL;
}

void message_deinit(struct message *message)
{
	json_decref(take_ptr(message->body));
	while (message->fd_count)
		close(message->fds[--message->fd_count]);
}

const char *message_string(const struct message *message, const char *key)
{
	return json_string_value(json_object_get(message->body, key)) ?: "";
}

uint64_t message_number(const struct message *message, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(message->body, key));
}

const char *message_type(const struct message *message)
{
	return message_string(message, "type");
}

bool message_is(const struct message *message, const char *type)
{
	return !strcmp(message_type(message), type);
}

struct tracer_error *message_add_fd(struct message *message, const char *name, int fd)
{
	if (message->fd_count == MESSAGE_FD_LIMIT)
		return tracer_error_create(-EMFILE, "a request carries at most %d descriptors",
					   MESSAGE_FD_LIMIT);
	scoped_fd copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (copy < 0)
		return tracer_error_create(errno, "duplicate the %s descriptor", name);
	if (!message->fd_count && json_object_set_new(message->body, "fds", json_array()))
		return tracer_error_nomem();
	if (json_array_append_new(json_object_get(message->body, "fds"), json_string(name)))
		return tracer_error_nomem();
	message->fds[message->fd_count++] = take_fd(copy);
	return NULL;
}

struct tracer_error *message_add_socket(struct message *message, const char *name, int *ret)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return tracer_error_create(errno, "create a socket");
	scoped_fd peers_end = ends[1];
	*ret = ends[0];
	return message_add_fd(message, name, peers_end);
}

int message_fd(const struct message *message, const char *name, size_t index)
{
	const json_t *names = json_object_get(message->body, "fds");
	for (size_t i = 0; i < message->fd_count; i++)
		if (!strcmp(json_string_value(json_array_get(names, i)) ?: "", name) && !index--)
			return message->fds[i];
	return -1;
}

static struct tracer_error *too_long(void)
{
	return tracer_error_create(-EMSGSIZE, "a message is longer than the limit of %d bytes",
				   (int)MESSAGE_SIZE_LIMIT);
}

struct tracer_error *message_send(int socket, const struct message *message)
{
	scoped_free char *text = json_dumps(message->body, JSON_COMPACT);
	if (!text)
		return tracer_error_create(-EILSEQ, "an option's value is not UTF-8");
	struct iovec data = { text, strlen(text) };
	if (data.iov_len > MESSAGE_SIZE_LIMIT)
		return too_long();

	union fd_control control = { 0 };
	struct msghdr packet = { .msg_iov = &data, .msg_iovlen = 1 };
	if (message->fd_count) {
		size_t size = message->fd_count * sizeof(int);
		control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(size),
						   .cmsg_level = SOL_SOCKET,
						   .cmsg_type = SCM_RIGHTS };
		memcpy(control.space + CMSG_LEN(0), message->fds, size);
		packet.msg_control = &control;
		packet.msg_controllen = CMSG_SPACE(size);
	}
	if (TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) < 0)
		return tracer_error_create(errno, "send a \"%s\" message", message_type(message));
	return NULL;
}

struct tracer_error *message_offer(int socket, const struct message *message)
{
	struct tracer_error *err = message_send(socket, message);
	int errnum = err ? tracer_error_errno(err) : 0;
	if (errnum != EPIPE && errnum != ECONNRESET && errnum != EAGAIN)
		return err;
	tracer_error_destroy(err);
	return NULL;
}

static void adopt_fds(struct message *message, struct msghdr *packet)
{
	/* The kernel joins all descriptors in one header, and the buffer has room for no more. */
	for (struct cmsghdr *c = CMSG_FIRSTHDR(packet); c; c = CMSG_NXTHDR(packet, c)) {
		if (c->cmsg_level != SOL_SOCKET || c->cmsg_type != SCM_RIGHTS)
			continue;
		message->fd_count = (c->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(message->fds, CMSG_DATA(c), message->fd_count * sizeof(int));
	}
}

static struct tracer_error *parse_body(struct message *message, const char *text, size_t size)
{
	json_error_t problem;
	message->body = json_loadb(text, size, JSON_REJECT_DUPLICATES, &problem);
	if (!message->body)
		return tracer_error_create(-EBADMSG, "a message is not JSON, at byte %d",
					   problem.position);
	if (!*message_type(message) || !message_number(message, "version"))
		return tracer_error_create(-EBADMSG, "a message lacks its \"type\" or \"version\"");
	if (message_number(message, "version") != PROTOCOL_VERSION)
		return tracer_error_create(-EPROTONOSUPPORT,
					   "protocol version %llu met version %d; use tracectl and "
					   "tracerd of one release, and restart the service",
					   (unsigned long long)message_number(message, "version"),
					   PROTOCOL_VERSION);
	if (json_array_size(json_object_get(message->body, "fds")) != message->fd_count)
		return tracer_error_create(-EBADMSG,
					   "a message's \"fds\" does not name its %zu descriptors",
					   message->fd_count);
	return NULL;
}

struct tracer_error *message_receive(int socket, struct message *ret)
{
	scoped_free char *text = malloc(MESSAGE_SIZE_LIMIT);
	if (!text)
		return tracer_error_nomem();
	union fd_control control;
	struct iovec data = { text, MESSAGE_SIZE_LIMIT };
	struct msghdr packet = { .msg_iov = &data,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control) };
	ssize_t size;
	/* A peer that left with unread messages causes one ECONNRESET, ahead of its last words. */
	do
		size = recvmsg(socket, &packet, MSG_CMSG_CLOEXEC);
	while (size < 0 && (errno == EINTR || errno == ECONNRESET));
	if (size < 0)
		return tracer_error_create(errno, "receive a message");

	*ret = (struct message){ 0 };
	adopt_fds(ret, &packet);
	if (packet.msg_flags & MSG_TRUNC)
		return too_long();
	if (packet.msg_flags & MSG_CTRUNC)
		return tracer_error_create(-EMFILE, "no room for a message's descriptors");
	struct tracer_error *err = size ? parse_body(ret, text, (size_t)size) : NULL;
	if (err)
		json_decref(take_ptr(ret->body));
	return err;
}

struct message message_take(struct message *message)
{
	struct message taken = *message;
	message->body = NULL;
	message->fd_count = 0;
	return taken;
}

struct tracer_error *message_post(int socket, const char *type, json_t *fields)
{
	scoped_message message = { 0 };
	TRY(message_init(&message, type, fields));
	return message_send(socket, &message);
}

json_t *message_error_fields(struct tracer_error *err)
{
	json_t *fields = json_pack("{s:i, s:o}", "errno", tracer_error_errno(err), "message",
				   message_text(tracer_error_message(err), ERROR_TEXT_LIMIT));
	tracer_error_destroy(err);
	return fields;
}

void message_answer(int socket, const char *type, json_t *fields)
{
	struct tracer_error *err = message_post(socket, type, fields);
	if (err)
		shutdown(socket, SHUT_WR);
	tracer_error_destroy(err);
}

void message_post_error(int socket, struct tracer_error *err)
{
	message_answer(socket, "error", message_error_fields(err));
}

struct tracer_error *message_error(const struct message *message)
{
	if (!message_is(message, "error"))
		return NULL;
	int errnum = (int)(message_number(message, "errno") & 0xfff);
	return tracer_error_create(-errnum, "%s", message_string(message, "message"));
}
