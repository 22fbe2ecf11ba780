#include "record/query.h"

#include "common/command.h"
#include "control/client.h"

static const struct option_spec query_options[] = {
	{ "json", 0, OPTION_FLAG, NULL, "print one JSON object", 0 },
	{ 0 },
};

static struct tracer_error *print_json(const struct message *reply)
{
	json_dumpf(reply->body, stdout, JSON_ENSURE_ASCII);
	putchar('\n');
	return NULL;
}

static struct tracer_error *ask(const char *type, query_printer_fn *print)
{
	scoped_message request = { 0 };
	scoped_message reply = { 0 };
	TRY(message_init(&request, type, NULL));
	TRY(client_call(cli_socket_path(), &request, &reply));
	return print(&reply);
}

int query_run(const char *name, const char *about, int argc, char **argv, query_printer_fn *print)
{
	char example[32];
	snprintf(example, sizeof(example), "  tracectl %s\n", name);
	const struct option_spec *const tables[] = { query_options, NULL };
	const struct usage usage = { name, "[--json]", about, example, tables };
	int status;
	scoped_json *options = options_parse(&usage, argc, argv, NULL, &status);
	if (!options)
		return status;
	if (json_array_size(json_object_get(options, "arguments")))
		return cli_usage_error(name,
				       tracer_error_create(-EINVAL, "%s takes no name", name));
	struct tracer_error *err = ask(name, option_given(options, "json") ? print_json : print);
	return err ? cli_fail(err) : EXIT_SUCCESS;
}
