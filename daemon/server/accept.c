/* A client's arrival: who it is, whether it may stay, and the reading of its messages. */
#include <sys/socket.h>

#include "server/server.h"

/* Ends the connection, and the recording that it owns. err is NULL if the client has left. */
static void connection_drop(struct connection *connection, struct tracer_error *err)
{
	struct job *orphan = connection->role == ROLE_OWNER ? connection->job : NULL;
	if (err)
		connection_fail(connection, err);
	else
		connection_destroy(connection);
	if (orphan)
		job_fail(orphan, tracer_error_create(-ECONNABORTED, "its client has gone"));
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
	if (err || !message.body || (err = request_handle(connection, &message)))
		connection_drop(connection, err);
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
