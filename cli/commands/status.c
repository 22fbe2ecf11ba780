/* tracectl status: whether a daemon listens, and what it allows. */
#include <inttypes.h>

#include "common/command.h"
#include "record/query.h"
#include "text/units.h"

static struct tracer_error *status_print(const struct message *status)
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
	return NULL;
}

static int status_run(int argc, char **argv)
{
	return query_run("status", "Says whether the daemon listens, and exits with 1 if not.",
			 argc, argv, status_print);
}

static const struct command status_command = {
	.name = "status",
	.summary = "say whether the daemon is running",
	.run = status_run,
};
REGISTER(commands, status_command);
