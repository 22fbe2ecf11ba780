/* record --otlp: starts the sender, and gives the recording a socket to it. */
#include <sys/socket.h>
#include <sys/wait.h>

#include "otlp/resources.h"
#include "otlp/sender.h"
#include "record/plugin.h"

#define DEFAULT_RING_SIZE (16 * MIB)

struct sending {
	pid_t sender;
	int socket; /* The end that the writer gets. */
};

DEFINE_GUARD(struct endpoint, endpoint_destroy)

static struct tracer_error *sender_start(struct sending *sending, const json_t *options,
					 struct endpoint *endpoint)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return tracer_error_create(errno, "create a socket for the sender");
	scoped_fd senders_end = ends[1];
	sending->socket = ends[0];
	if ((sending->sender = fork()) < 0)
		return tracer_error_create(errno, "start the sender");
	if (!sending->sender)
		sender_run(options, endpoint, senders_end);
	close_if_open(&senders_end);
	scoped_message first = { 0 };
	TRY(message_receive(sending->socket, &first));
	return first.body ? message_error(&first)
			  : tracer_error_create(-ECHILD, "the sender ended as it started");
}

static struct tracer_error *otlp_prepare(struct record_session *session, void *state, bool *active)
{
	struct sending *sending = state;
	const char *url = option_string(session->options, "otlp", NULL);
	if (!url)
		return NULL;
	scoped_json *attributes = json_object();
	TRY(attributes ? resources_read_environment(attributes) : tracer_error_nomem());
	scoped(endpoint_destroy_pointee) struct endpoint *endpoint = NULL;
	TRY(endpoint_create(url, &endpoint));
	if (!option_given(session->options, "ring"))
		TRY(option_set(session->options, "ring", json_integer(DEFAULT_RING_SIZE)));
	sending->socket = -1;
	*active = true;
	TRY(sender_start(sending, session->options, endpoint));
	return message_add_fd(&session->request, "sender", sending->socket);
}

static void otlp_deinit(struct record_session *session, void *state)
{
	struct sending *sending = state;
	if (!option_given(session->options, "detach") && sending->sender > 0) {
		shutdown(sending->socket, SHUT_WR);
		waitpid(sending->sender, NULL, 0);
	}
	close_if_open(&sending->socket);
}

static const struct record_plugin otlp_plugin = {
	.name = "otlp",
	.state_size = sizeof(struct sending),
	.prepare = otlp_prepare,
	.deinit = otlp_deinit,
};
REGISTER(record_plugins, otlp_plugin);
