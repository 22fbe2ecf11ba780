/*
 * record --trigger. The daemon opens no path for a client, so a small process stays behind with
 * the client's credentials, detached or not, and creates a file each time that a trigger fires.
 */

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/output.h"
#include "record/plugin.h"
#include "text/safe.h"

#define DEFAULT_RING_SIZE (32 * MIB)
#define SUFFIX ".trc"

struct trigger_files {
	pid_t creator;
	int socket; /* The end that the writer gets. */
};

/* NAME.trigger-N.trc, with the first number that is free. */
static struct tracer_error *snapshot_open(const json_t *options, struct output *output)
{
	const char *name = option_string(options, "output", "-");
	if (!strcmp(name, "-") || !strncmp(name, "/dev/", strlen("/dev/")))
		name = option_string(options, "detach", DEFAULT_TRACE_PATH);
	size_t size = strlen(name);
	if (size > strlen(SUFFIX) && !strcmp(name + size - strlen(SUFFIX), SUFFIX))
		size -= strlen(SUFFIX);
	scoped(buf_deinit) struct buf path = { 0 };
	for (unsigned number = 1; number == 1 || !access(text_string(&path), F_OK); number++) {
		path.size = 0;
		buf_printf(&path, "%.*s.trigger-%u" SUFFIX, (int)size, name, number);
	}
	return output_open(output, text_string(&path));
}

/* Answers one "fired" with a file, and keeps it once it is "written". */
static struct tracer_error *snapshot_keep(const json_t *options, int socket, const char *reason)
{
	scoped(output_close) struct output output = OUTPUT_INIT;
	scoped_message file = { 0 };
	scoped_message outcome = { 0 };
	TRY(snapshot_open(options, &output));
	TRY(message_init(&file, "file", NULL));
	TRY(message_add_fd(&file, "output", output.fd));
	TRY(message_send(socket, &file));
	TRY(message_receive(socket, &outcome));
	if (strcmp(message_type(&outcome), "written") != 0)
		return NULL;
	TRY(output_commit(&output));
	scoped(buf_deinit) struct buf line = { 0 };
	text_put_terminal(&line, bytes_of_string(reason));
	fprintf(stderr, "%sTriggered: %s; saved %s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "",
		text_string(&line), output.path);
	return NULL;
}

static void __attribute__((noreturn)) creator_run(const json_t *options, int socket)
{
	int null = open("/dev/null", O_RDWR);
	for (int fd = 0; fd <= (option_given(options, "detach") ? STDERR_FILENO : STDOUT_FILENO);
	     fd++)
		dup2(null, fd);
	socket = dup2(socket, STDERR_FILENO + 1);
	close_range(STDERR_FILENO + 2, ~0U, 0);
	setsid();
	signal(SIGPIPE, SIG_IGN);
	for (;;) {
		scoped_message fired = { 0 };
		tracer_error_destroy(message_receive(socket, &fired));
		if (!fired.body)
			_exit(0);
		struct tracer_error *err =
			snapshot_keep(options, socket, option_string(fired.body, "reason", ""));
		if (err)
			message_post_error(socket, err);
	}
}

static struct tracer_error *ring_prepare(struct record_session *session)
{
	if (!option_given(session->options, "ring") &&
	    json_object_set_new(session->options, "ring", json_integer(DEFAULT_RING_SIZE)))
		return tracer_error_nomem();
	scoped(output_close) struct output trial = OUTPUT_INIT;
	return snapshot_open(session->options, &trial);
}

static struct tracer_error *trigger_prepare(struct record_session *session, void *state,
					    bool *active)
{
	struct trigger_files *files = state;
	const json_t *options = session->options;
	if (!option_given(options, "trigger"))
		return NULL;
	TRY(ring_prepare(session));
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return tracer_error_create(errno, "create a socket for the trigger");
	scoped_fd creators_end = ends[1];
	files->socket = ends[0];
	*active = true;
	files->creator = fork();
	if (files->creator < 0)
		return tracer_error_create(errno, "start a process for the trigger");
	if (!files->creator)
		creator_run(options, creators_end);
	return message_add_fd(&session->request, "trigger", files->socket);
}

static void trigger_deinit(struct record_session *session, void *state)
{
	struct trigger_files *files = state;
	if (!option_given(session->options, "detach") && files->creator > 0) {
		shutdown(files->socket, SHUT_WR);
		waitpid(files->creator, NULL, 0);
	}
	close(files->socket);
}

static const struct record_plugin trigger_plugin = {
	.name = "trigger",
	.state_size = sizeof(struct trigger_files),
	.prepare = trigger_prepare,
	.deinit = trigger_deinit,
};
REGISTER(record_plugins, trigger_plugin);
