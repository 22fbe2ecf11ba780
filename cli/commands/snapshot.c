/* tracectl snapshot: saves what a ring holds. */
#include <sys/mman.h>

#include "control/client.h"
#include "record/named.h"

static const struct usage snapshot_usage = {
	.command = "snapshot",
	.synopsis = "NAME [-o FILE]",
	.about = "Saves what a ring holds, up to now, as a trace (trace.trc). The recording goes "
		 "on.",
	.examples = "  tracectl record -p 1234 --ring 64M --detach web\n"
		    "  tracectl snapshot web -o slow.trc\n",
	.tables = (const struct option_spec *const[]){ named_options, NULL },
};

static struct tracer_error *snapshot_save(const json_t *options)
{
	scoped(output_close) struct output output = OUTPUT_INIT;
	TRY(named_open(&output, option_string(options, "output", DEFAULT_TRACE_PATH)));
	/* A pipe that nobody reads is to block this process, not the ring's later snapshots. */
	scoped_fd spool = output.named ? -1 : memfd_create("snapshot", MFD_CLOEXEC);
	scoped_message request = { 0 };
	TRY(named_request(&request, "snapshot", options));
	TRY(message_add_fd(&request, "output", output.named ? output.fd : spool));
	scoped_message reply = { 0 };
	TRY(client_call(cli_socket_path(), &request, &reply));
	int ended_ring = message_fd(&reply, "trace", 0);
	return named_save(&output, ended_ring >= 0 ? ended_ring : spool,
			  message_number(&reply, "bytes"));
}

static int snapshot_run(int argc, char **argv)
{
	return named_run(&snapshot_usage, argc, argv, snapshot_save);
}

static const struct command snapshot_command = {
	.name = "snapshot",
	.summary = "save what a ring holds, without pausing it",
	.run = snapshot_run,
};
REGISTER(commands, snapshot_command);
