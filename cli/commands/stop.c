/* tracectl stop: ends a recording by its name. */
#include "control/client.h"
#include "control/periods.h"
#include "record/named.h"
#include "record/progress.h"
#include "text/safe.h"

static const struct usage stop_usage = {
	.command = "stop",
	.synopsis = "NAME [-o FILE]",
	.about = "Ends a recording, and waits until its trace is finished. A ring without a file "
		 "is\ndiscarded, unless -o names one.",
	.examples = "  tracectl stop build\n  tracectl stop web -o last.trc\n",
	.tables = (const struct option_spec *const[]){ named_options, NULL },
};

static struct tracer_error *stop_call(const json_t *options, bool keep, struct message *ret)
{
	scoped_message request = { 0 };
	TRY(named_request(&request, "stop", options));
	if (json_object_set_new(request.body, "keep", json_boolean(keep)))
		return tracer_error_nomem();
	return client_call(cli_socket_path(), &request, ret);
}

static void sending_conclude(const struct message *finished)
{
	if (!option_given(finished->body, "otlp"))
		return;
	struct sending_totals totals =
		sending_totals_unpack(json_object_get(finished->body, "otlp"));
	scoped(buf_deinit) struct buf text = { 0 };
	sending_totals_put(&text, "Profiles", &totals);
	progress_say("%s. The system's log will say if the last cannot be sent.",
		     text_string(&text));
}

/* The daemon keeps the ring until it is safely in the file, and only then is told to drop it. */
static struct tracer_error *save_ring(const json_t *options, const char *path)
{
	scoped(output_close) struct output output = OUTPUT_INIT;
	TRY(named_open(&output, path));
	scoped_message kept = { 0 };
	TRY(stop_call(options, true, &kept));
	TRY(named_save(&output, message_fd(&kept, "trace", 0), 0));
	sending_conclude(&kept);
	scoped_message dropped = { 0 };
	tracer_error_destroy(stop_call(options, false, &dropped));
	return NULL;
}

static struct tracer_error *stop_recording(const json_t *options)
{
	const char *path = option_string(options, "output", NULL);
	if (path)
		return save_ring(options, path);
	scoped_message finished = { 0 };
	TRY(stop_call(options, false, &finished));
	const char *output = message_string(&finished, "output");
	progress_conclude(&finished, *output ? output : NULL);
	sending_conclude(&finished);
	return NULL;
}

static int stop_run(int argc, char **argv)
{
	return named_run(&stop_usage, argc, argv, stop_recording);
}

static const struct command stop_command = {
	.name = "stop",
	.summary = "end a detached recording",
	.run = stop_run,
};
REGISTER(commands, stop_command);
