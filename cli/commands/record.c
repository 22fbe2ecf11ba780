/* tracectl record: checks the options, and gathers the request. record/run.c takes it from there.
 */
#include "control/client.h"
#include "control/request.h"
#include "record/run.h"
#include "record/targets.h"
#include "text/safe.h"

#define COMMAND_LINE_LIMIT 4096

static const struct usage usage = {
	.command = "record",
	.synopsis = "[OPTION...] -p PID | -t TID | -a | --cgroup PATH | --unit NAME | "
		    "-- COMMAND...",
	.about = "Records until Ctrl-C, -d, or the targets' exit. `tracectl events` lists what -e "
		 "accepts, and its default.",
	.examples = "  tracectl record -p 1234 -d 5s\n"
		    "  tracectl record -e syscalls -o make.trc -- make -j4\n"
		    "  tracectl record --unit nginx -F 99 --ring 64M --detach web\n",
	.tables = (const struct option_spec *const[]){ record_options, NULL },
};

static struct tracer_error *check_usage(struct record_session *session)
{
	json_t *options = session->options;
	const char *word =
		json_string_value(json_array_get(json_object_get(options, "arguments"), 0));
	if (word)
		return tracer_error_create(-EINVAL, "unexpected \"%s\"; a command goes after --",
					   word);
	json_object_del(options, "arguments");
	if (session->argv && !*session->argv)
		return tracer_error_create(-EINVAL, "no command follows --");
	TRY(targets_check(session));
	if (option_given(options, "detach") && !strcmp(option_string(options, "output", ""), "-"))
		return tracer_error_create(-EINVAL,
					   "--detach keeps no stdout; name a file with -o");
	return record_options_settle(options, IN_COMMAND_LINE);
}

static struct tracer_error *prepare_plugins(struct run *run)
{
	registry_for_each(record_plugins, plugin) {
		scoped_free void *state = calloc(1, plugin->state_size ?: 1);
		if (!state || !vec_push(&run->plugins, (struct plugin_use){ plugin, state, false }))
			return tracer_error_nomem();
		struct plugin_use *use = &run->plugins.items[run->plugins.count - 1];
		use->state = take_ptr(state);
		if (plugin->prepare)
			TRY(plugin->prepare(&run->session, use->state, &use->active));
	}
	return NULL;
}

static struct tracer_error *find_program(struct run *run)
{
	free(take_ptr(run->found_program));
	TRY(program_find(run->session.argv[0], &run->found_program));
	run->session.program = run->found_program;
	return NULL;
}

static json_t *join_command_line(char **argv)
{
	scoped(buf_deinit) struct buf line = { 0 };
	text_put(&line, "tracectl");
	for (; *argv && line.size < COMMAND_LINE_LIMIT; argv++)
		buf_printf(&line, " %.*s", COMMAND_LINE_LIMIT, *argv);
	return message_text(text_string(&line), COMMAND_LINE_LIMIT);
}

/* Everything that can be checked without starting anything. EINVAL is bad usage. */
static struct tracer_error *run_prepare(struct run *run, char **argv)
{
	struct record_session *session = &run->session;
	TRY(check_usage(session));
	TRY(targets_prepare(session));
	TRY(message_init(&session->request, "record",
			 json_pack("{s:O}", "options", session->options)));
	if (json_object_set_new(session->options, "command_line", join_command_line(argv)))
		return tracer_error_nomem();
	if (!session->argv)
		return prepare_plugins(run);

	session->command = session->argv[0];
	if (json_object_set_new(session->options, "from_exec", json_true()))
		return tracer_error_nomem();
	TRY(find_program(run));
	TRY(prepare_plugins(run));
	bool wrapped = session->argv[0] != session->command;
	return wrapped && session->program == run->found_program ? find_program(run) : NULL;
}

static struct tracer_error *run_open_output(struct run *run)
{
	json_t *options = run->session.options;
	bool optional = option_given(options, "ring") && option_given(options, "detach");
	const char *path = option_string(options, "output", optional ? NULL : DEFAULT_TRACE_PATH);
	if (!path)
		return NULL;
	TRY(output_open(&run->output, path));
	/* The daemon only shows this name, to someone who may be in another directory. */
	scoped_free char *directory = *path != '/' && run->output.named ? getcwd(NULL, 0) : NULL;
	scoped(buf_deinit) struct buf shown = { 0 };
	buf_printf(&shown, "%s%s%s", directory ?: "", directory ? "/" : "",
		   output_name(&run->output));
	if (json_object_set_new(options, "output", message_text(text_string(&shown), PATH_MAX)))
		return tracer_error_nomem();
	return message_add_fd(&run->session.request, "output", run->output.fd);
}

static struct tracer_error *run_connect(struct run *run)
{
	struct tracer_error *err = client_connect(cli_socket_path(), &run->session.socket);
	if (!err || tracer_error_errno(err) != ENOENT)
		return err;
	if (option_given(run->session.options, "detach"))
		return tracer_error_wrap(err, "--detach needs the daemon");
	tracer_error_destroy(err);
	if (geteuid())
		return tracer_error_create(-EPERM,
					   "no permission to record, and no daemon listens on %s; "
					   "use sudo, or start it: sudo systemctl start tracer",
					   cli_socket_path());
	return client_start_private(&run->session.socket);
}

static void before_exec(void *arg)
{
	struct run *run = arg;
	run->session.child = getpid();
	vec_for_each(&run->plugins, use)
		if (use->active && use->plugin->in_child)
			use->plugin->in_child(&run->session, use->state);
}

static struct tracer_error *run_start_command(struct run *run)
{
	struct record_session *session = &run->session;
	const struct child_spec spec = {
		.program = session->program,
		.argv = &session->argv,
		.mask = &run->original_mask,
		.socket = session->socket,
		.stdout_taken = output_is_stdout(&run->output),
		.before_exec = before_exec,
		.arg = run,
	};
	TRY(child_start(&run->child, &spec));
	session->child = run->child.pid;
	return NULL;
}

static struct tracer_error *run_request(struct run *run)
{
	struct record_session *session = &run->session;
	/* Opening a FIFO waits for its reader, so Ctrl-C must still work here. */
	TRY(run_open_output(run));
	TRY(run_catch_signals(run));
	TRY(run_connect(run));
	if (session->argv)
		TRY(run_start_command(run));
	TRY(targets_add(session));
	return client_send(session->socket, &session->request);
}

static void run_deinit(struct run *run)
{
	close_if_open(&run->session.socket);
	child_cancel(&run->child);
	vec_for_each(&run->plugins, use) {
		if (use->active && use->plugin->deinit)
			use->plugin->deinit(&run->session, use->state);
		free(use->state);
	}
	vec_deinit(&run->plugins);
	output_close(&run->output);
	message_deinit(&run->session.request);
	json_decref(run->session.options);
	close_if_open(&run->signal_fd);
	free(run->found_program);
}

static int record_run(int argc, char **argv)
{
	scoped(run_deinit) struct run run = {
		.session.socket = -1, .output = OUTPUT_INIT, .child.gate = -1, .signal_fd = -1
	};
	int status;
	run.session.options = options_parse(&usage, argc, argv, &run.session.argv, &status);
	if (!run.session.options)
		return status;
	struct tracer_error *err = run_prepare(&run, argv);
	if (err && tracer_error_errno(err) == EINVAL)
		return cli_usage_error("record", err);
	err = err ?: run_request(&run);
	return err ? cli_fail(err) : run_follow(&run);
}

static const struct command record_command = {
	.name = "record",
	.summary = "record a process, a command, a unit or the whole system",
	.run = record_run,
};
REGISTER(commands, record_command);
