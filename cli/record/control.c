/* The options with which libtracer-preload runs `record`, and the pause before tracer_start(). */
#include <fcntl.h>

#include "record/plugin.h"
#include "record/program.h"
#include "wire/control_call.h"

static struct tracer_error *control_prepare(struct record_session *session, void *state,
					    bool *active)
{
	json_t *options = session->options;
	*active = true;
	if (option_given(options, "ready_fd")) {
		if (fcntl((int)option_number(options, "ready_fd", 0), F_SETFD, FD_CLOEXEC) < 0)
			return tracer_error_create(-EINVAL, "--ready-fd is not an open descriptor");
		TRY(option_set(options, "client_pid", json_integer(getpid())));
	}
	if (session->argv && program_inspect(session->program).calls_tracer_start)
		TRY(option_set(options, "paused", json_true()));
	return NULL;
}

static void control_in_child(struct record_session *session, void *state)
{
	setenv(RECORDING_VARIABLE, "0", true);
}

static struct tracer_error *control_started(struct record_session *session, void *state)
{
	if (option_given(session->options, "paused"))
		fputs("Paused until the program calls tracer_start().\n", stderr);
	if (!option_given(session->options, "ready_fd"))
		return NULL;
	scoped_fd ready = (int)option_number(session->options, "ready_fd", 0);
	return write(ready, "\n", 1) < 0 ? tracer_error_create(errno, "write to --ready-fd") : NULL;
}

static const struct record_plugin control_plugin = {
	.name = "control",
	.prepare = control_prepare,
	.in_child = control_in_child,
	.started = control_started,
};
REGISTER(record_plugins, control_plugin);
