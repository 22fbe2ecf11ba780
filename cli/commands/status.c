/* tracectl status: whether a daemon listens, and what it allows. */
#include <inttypes.h>

#include "client/client.h"
#include "command.h"
#include "text/units.h"

static const struct option_spec status_options[] = {
	{ "json", 0, OPTION_FLAG, NULL, "print one JSON object", 0 },
	{ 0 },
};

static const struct usage status_usage = {
	.command = "status",
	.synopsis = "[--json]",
	.about = "Says whether the daemon listens, and exits with 1 if not.",
	.examples = "  tracectl status\n",
	.tables = (const struct option_spec *const[]){ status_options, NULL },
};

static void print_text(const struct message *status)
{
	printf("tracerd %s listens on %s (pid %" PRIu64 ", up %s).\n",
	       message_string(status, "release"), cli_socket_path(), message_number(status, "pid"),
	       human_duration(message_number(status, "uptime_ns")).text);
	uint64_t count = message_number(status, "recordings");
	printf("Recordings: %" PRIu64 "%s\n", count, count ? "; `tracectl list` shows them" : "");
	if (json_is_true(json_object_get(status->body, "restricted")))
		printf("Your limits: %" PRIu64 " recordings, %s of memory\n",
		       message_number(status, "recordings_per_user"),
		       human_size(message_number(status, "memory_per_user")).text);
}

static struct tracer_error *status_show(bool json)
{
	scoped_message request = { 0 };
	scoped_message status = { 0 };
	TRY(message_init(&request, "status", NULL));
	TRY(client_call(cli_socket_path(), &request, &status));
	if (json) {
		json_dumpf(status.body, stdout, JSON_ENSURE_ASCII);
		putchar('\n');
	} else {
		print_text(&status);
	}
	return NULL;
}

static int status_run(int argc, char **argv)
{
	int status;
	scoped_json *options = options_parse(&status_usage, argc, argv, NULL, &status);
	if (!options)
		return status;
	if (json_array_size(json_object_get(options, "arguments")))
		return cli_usage_error("status", tracer_error_create(-EINVAL, "it takes no name"));
	struct tracer_error *err = status_show(option_given(options, "json"));
	return err ? cli_fail(err) : EXIT_SUCCESS;
}

static const struct command status_command = {
	.name = "status",
	.summary = "say whether the daemon is running",
	.run = status_run,
};
REGISTER(commands, status_command);
