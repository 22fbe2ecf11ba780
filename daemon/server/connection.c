/* Replies to a client, and the end of its connection. */
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "server/server.h"

/* Unread bytes past which nothing optional is sent, so that the last message finds room. */
#define PROGRESS_BACKLOG (8 * KIB)
#define OFFER_BACKLOG (96 * KIB)

void connection_destroy(struct connection *connection)
{
	struct server *server = connection->server;
	LIST_REMOVE(connection, link);
	sd_event_source_disable_unref(connection->input);
	sd_event_source_disable_unref(connection->deadline);
	closer_close(server, connection->client.uid, connection->fd);
	vec_deinit(&connection->client.groups);
	free(connection);
	server_check_idle(server);
}

void connection_attach(struct connection *connection, struct job *job, enum role role)
{
	connection->deadline = sd_event_source_disable_unref(connection->deadline);
	connection->job = job;
	connection->role = role;
}

void connection_offer(struct connection *connection, const struct message *message)
{
	uint64_t limit = message_is(message, "progress") ? PROGRESS_BACKLOG : OFFER_BACKLOG;
	int unread = 0;
	ioctl(connection->fd, SIOCOUTQ, &unread);
	struct tracer_error *err =
		(uint64_t)unread < limit ? message_offer(connection->fd, message) : NULL;
	/* The client may be waiting for this very message. It leaves when it gets an error. */
	if (err) {
		message_post_error(connection->fd, err);
		shutdown(connection->fd, SHUT_RDWR);
	}
}

static struct tracer_error *send_reply(int socket, const char *type, json_t *fields, int trace_fd)
{
	scoped_message reply = { 0 };
	TRY(message_init(&reply, type, fields));
	if (trace_fd >= 0)
		TRY(message_add_fd(&reply, "trace", trace_fd));
	return message_send(socket, &reply);
}

void connection_finish(struct connection *connection, const char *type, json_t *fields,
		       int trace_fd)
{
	struct tracer_error *err = send_reply(connection->fd, type, fields, trace_fd);
	if (err)
		message_post_error(connection->fd, err);
	connection_destroy(connection);
}

void connection_fail(struct connection *connection, struct tracer_error *err)
{
	message_post_error(connection->fd, err);
	connection_destroy(connection);
}
