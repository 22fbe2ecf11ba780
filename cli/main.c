/* tracectl: finds the command, and prints what goes wrong. */
#include <signal.h>
#include <stdarg.h>

#include "base/shortage.h"
#include "common/command.h"
#include "common/terminal.h"
#include "control/json_memory.h"
#include "text/safe.h"
#include "text/suggest.h"

#define DEFAULT_SOCKET "/run/tracer/tracer.sock"

static const char *socket_option;

const char *cli_socket_path(void)
{
	const char *from_environment = getenv("TRACER_SOCKET");
	if (socket_option)
		return socket_option;
	return from_environment && *from_environment ? from_environment : DEFAULT_SOCKET;
}

static void message_print(enum style style, const char *label, const char *text, const char *tail)
{
	scoped(buf_deinit) struct buf safe = { 0 };
	text_put_terminal(&safe, bytes_of_string(text));
	progress_clear();
	fprintf(stderr, "%s%s%s %s%s\n", terminal_style(stderr, style), label,
		terminal_style(stderr, STYLE_PLAIN),
		safe.failed ? "out of memory" : text_string(&safe), tail);
}

int cli_fail(struct tracer_error *err)
{
	message_print(STYLE_RED, "tracectl:", tracer_error_message(err), "");
	tracer_error_destroy(err);
	return EXIT_FAILURE;
}

int cli_usage_error(const char *command, struct tracer_error *err)
{
	/* Options are read into memory, and without it good ones look bad. */
	if (shortage_error()) {
		tracer_error_destroy(err);
		return cli_fail(tracer_error_nomem());
	}
	scoped(buf_deinit) struct buf tail = { 0 };
	buf_printf(&tail, " (see 'tracectl %s%s--help')", command, *command ? " " : "");
	message_print(STYLE_RED, "tracectl:", tracer_error_message(err), text_string(&tail));
	tracer_error_destroy(err);
	return EXIT_USAGE;
}

int cli_status(const char *command, struct tracer_error *err)
{
	if (!err || tracer_error_errno(err) == EPIPE) {
		tracer_error_destroy(err);
		return 0;
	}
	return tracer_error_errno(err) == EINVAL ? cli_usage_error(command, err) : cli_fail(err);
}

void cli_warn(const char *fmt, ...)
{
	scoped_free char *text = NULL;
	va_list args;
	va_start(args, fmt);
	if (vasprintf(&text, fmt, args) < 0) {
		shortage_note();
		text = NULL;
	}
	va_end(args);
	message_print(STYLE_YELLOW, "tracectl: warning:", text ?: fmt, "");
}

static void help_print(FILE *out)
{
	fputs("Usage: tracectl [--socket PATH] COMMAND [OPTION...]\n\n"
	      "Records what programs do, and reports where their time went.\n\nCommands:\n",
	      out);
	registry_for_each(commands, command)
		fprintf(out, "  %-10s %s\n", command->name, command->summary);
	fputs("\nOptions:\n"
	      "  --socket PATH  the daemon's socket ($TRACER_SOCKET, else " DEFAULT_SOCKET ")\n"
	      "  --version      print the version\n"
	      "  -h, --help     print this; each command has its own\n\n"
	      "Examples:\n"
	      "  tracectl record -p 1234 -d 5s    record a running process into trace.trc\n"
	      "  tracectl record -- make          record a command from its start\n"
	      "  tracectl report                  see where the time went\n",
	      out);
}

static int command_run(int argc, char **argv)
{
	struct suggestion suggestion = { .typed = argv[0] };
	registry_for_each(commands, command) {
		if (!strcmp(command->name, argv[0]))
			return command->run(argc, argv);
		suggestion_offer(&suggestion, command->name);
	}
	suggestion_offer(&suggestion, "--socket");
	suggestion_offer(&suggestion, "--version");
	suggestion_offer(&suggestion, "--help");
	return cli_usage_error(
		"", suggestion_error(&suggestion, argv[0][0] == '-' ? "option" : "command"));
}

static int dispatch(int argc, char **argv)
{
	if (!argc) {
		help_print(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[0], "help") && argc > 1)
		return command_run(2, (char *[]){ argv[1], "--help", NULL });
	if (!strcmp(argv[0], "help") || !strcmp(argv[0], "--help") || !strcmp(argv[0], "-h")) {
		help_print(stdout);
		return 0;
	}
	if (!strcmp(argv[0], "--version")) {
		puts("tracectl " TRACER_VERSION);
		return 0;
	}
	return command_run(argc, argv);
}

static void die_of_shortage(void)
{
	_exit(cli_fail(tracer_error_nomem()));
}

int main(int argc, char **argv)
{
	json_memory_init(die_of_shortage);
	int first = 1;
	if (argc > 1 && !strncmp(argv[1], "--socket=", strlen("--socket="))) {
		socket_option = argv[first++] + strlen("--socket=");
	} else if (argc > 1 && !strcmp(argv[1], "--socket")) {
		if (argc == 2)
			return cli_usage_error(
				"", tracer_error_create(-EINVAL, "--socket needs a PATH"));
		socket_option = argv[2];
		first = 3;
	}
	int status = dispatch(MAX(argc - first, 0), argv + first);
	int errnum = stdout_flush();
	if (errnum && errnum != EPIPE && !status)
		status = cli_fail(tracer_error_create(errnum, "write to stdout"));
	if (!status && shortage_error()) {
		message_print(STYLE_RED, "tracectl:", "out of memory; the output may be incomplete",
			      "");
		status = EXIT_FAILURE;
	}
	pager_wait();
	return status;
}
