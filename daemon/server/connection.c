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
	struct job *orphan = connection->role == ROLE_OWNER ? connection->job : NULL;
	LIST_REMOVE(connection, link);
	sd_event_source_disable_unref(connection->input);
	sd_event_source_disable_unref(connection->deadline);
	closer_close(server, connection->client.uid, connection->fd);
	vec_deinit(&connection->client.groups);
	free(connection);
	if (orphan)
		job_fail(orphan, tracer_error_create(-ECONNABORTED, "its client has gone"));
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
	connection->role = ROLE_NONE;
	connection_destroy(connection);
}

void connection_fail(struct connection *connection, struct tracer_error *err)
{
	message_post_error(connection->fd, err);
	connection_destroy(connection);
}

static int on_input(sd_event_source *source, int fd, uint32_t events, void *arg)
{
	struct connection *connection = arg;
	struct server *server = connection->server;
	uid_t uid = connection->client.uid;
	struct message message = { 0 };
	struct tracer_error *err =
		limits_admit_message(server, uid) ?: message_receive(fd, &message);
	if (err && tracer_error_errno(err) == EAGAIN) {
		tracer_error_destroy(err);
		return 0;
	}
	if (!err && !message.body)
		connection_destroy(connection);
	else if (err || (err = request_handle(connection, &message)))
		connection_fail(connection, err);
	closer_discard(server, uid, &message);
	return 0;
}

static int on_deadline(sd_event_source *source, uint64_t usec, void *connection)
{
	connection_fail(connection, tracer_error_create(-ETIMEDOUT, "no request came in time"));
	return 0;
}

static struct tracer_error *connection_identify(struct connection *connection)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);
	if (getsockopt(connection->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return tracer_error_create(errno, "identify the client");
	struct credentials *client = &connection->client;
	connection->pid = peer.pid;
	client->uid = peer.uid;
	client->gid = peer.gid;

	/* The first call fails, and gives the size. */
	size = 0;
	getsockopt(connection->fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
	if (!vec_ensure(&client->groups, size / sizeof(gid_t)))
		return tracer_error_nomem();
	if (getsockopt(connection->fd, SOL_SOCKET, SO_PEERGROUPS, client->groups.items, &size) < 0)
		return tracer_error_create(errno, "get the client's groups");
	return NULL;
}

static struct tracer_error *connection_open(struct connection *connection)
{
	struct server *server = connection->server;
	TRY(connection_identify(connection));
	TRY(limits_admit_connection(server, connection->client.uid));
	int result = sd_event_add_io(server->loop, &connection->input, connection->fd, EPOLLIN,
				     on_input, connection);
	if (result < 0)
		return tracer_error_create(-result, "watch the connection");
	if (server->private_fd < 0)
		server_set_timer(server, &connection->deadline, server->config.request_timeout,
				 on_deadline, connection);
	return NULL;
}

void connection_accept(struct server *server, int fd)
{
	struct connection *connection = malloc(sizeof(*connection));
	if (!connection) {
		close(fd);
		return;
	}
	*connection =
		(struct connection){ .server = server, .fd = fd, .ticket = ++server->last_ticket };
	LIST_INSERT_HEAD(&server->connections, connection, link);
	struct tracer_error *err = connection_open(connection);
	if (err)
		connection_fail(connection, err);
}
