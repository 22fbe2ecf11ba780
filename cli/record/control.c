/* The options with which libtracer-preload runs `record`, and the pause before tracer_start(). */
#include <fcntl.h>

#include "record/plugin.h"
#include "record/program.h"
#include "wire/control_call.h"

#define SHORTEST_INTERVAL (10 * USEC)

static const struct option_spec control_options[] = {
	{ "interval", 0, OPTION_DURATION, "TIME", "time between samples, in place of -F", 0 },
	{ "max-samples", 0, OPTION_NUMBER, "N", "end after this many samples", 0 },
	{ "paused", 0, OPTION_FLAG, NULL, "record nothing until a target calls tracer_start()", 0 },
	{ "ready-fd", 0, OPTION_NUMBER, "FD", "once live, write a line there and close it", 0 },
	{ 0 },
};

static struct tracer_error *option_set(json_t *options, const char *key, json_t *value)
{
	return json_object_set_new(options, key, value) ? tracer_error_nomem() : NULL;
}

static struct tracer_error *interval_convert(json_t *options)
{
	uint64_t interval = option_number(options, "interval", 0);
	if (option_given(options, "frequency") || option_given(options, "period"))
		return tracer_error_create(-EINVAL, "choose one of --interval, -F and -c");
	if (interval < SHORTEST_INTERVAL || interval > SEC)
		return tracer_error_create(
			-EINVAL, "--interval must be from 10us to 1s; give its unit, as in 500us");
	return option_set(options, "frequency",
			  json_integer((json_int_t)((SEC + interval / 2) / interval)));
}

static struct tracer_error *control_prepare(struct record_session *session, void *state,
					    bool *active)
{
	json_t *options = session->options;
	*active = true;
	if (option_given(options, "interval"))
		TRY(interval_convert(options));
	if (!option_number(options, "max_samples", 1))
		return tracer_error_create(-EINVAL, "--max-samples must be above 0");
	if (option_given(options, "ready_fd")) {
		uint64_t fd = option_number(options, "ready_fd", 0);
		if (fd > INT32_MAX || fcntl((int)fd, F_SETFD, FD_CLOEXEC) < 0)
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
	.options = control_options,
	.prepare = control_prepare,
	.in_child = control_in_child,
	.started = control_started,
};
REGISTER(record_plugins, control_plugin);
