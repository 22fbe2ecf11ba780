/* -e insn: runs a command under the Valgrind tool, or single-steps running processes. */
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "control/request.h"
#include "record/plugin.h"
#include "record/progress.h"
#include "record/stepping.h"
#include "symbols/image.h"
#include "sys/installed.h"
#include "sys/procfs.h"
#include "sys/user_ring.h"
#include "wire/insn_records.h"

#define BLOCK_ID_SHIFT 24
#define ENTRIES_TEXT_LIMIT 4096

struct target {
	struct stepper_options options;
	pid_t worker;
};

struct insn_plugin {
	int ring_fd;
	VEC(char *) argv;
	size_t own_arguments; /* Those at the start of argv, which are allocated here. */
	VEC(struct target) targets;
};

static struct tracer_error *usage_check(const struct record_session *session)
{
	const json_t *options = session->options;
	if (!session->argv && !option_given(options, "pid") && !option_given(options, "tid"))
		return tracer_error_create(-EINVAL, "-e insn needs -p, -t or -- COMMAND");
	if (!session->argv && option_given(options, "detach"))
		return tracer_error_create(-EINVAL, "single-stepping runs in tracectl, so -e insn "
						    "with -p or -t cannot --detach");
	if (!session->argv && option_given(options, "within") &&
	    json_is_true(json_object_get(options, "paused")))
		return tracer_error_create(-EINVAL,
					   "with -p or -t, choose one of --within and --paused");
	if (!*option_string(options, "within", "any"))
		return tracer_error_create(-EINVAL, "--within needs a function's name");
	return NULL;
}

/* Samples would show the engine and not the program; under Valgrind, so would faults and calls. */
static struct tracer_error *events_adjust(json_t *options, bool valgrind)
{
	static const char *const hidden[] = { "cpu",	  "memory",   "mmap",
					      "requests", "syscalls", "faults" };
	json_t *events = json_object_get(options, "events");
	for (size_t i = 0; i < ARRAY_SIZE(hidden) - !valgrind; i++)
		events_remove(events, hidden[i]);
	TRY(events_add(events, "mmap"));
	if (!valgrind)
		TRY(events_add(events, "syscalls"));
	return events_add(events, "sched");
}

static __attribute__((format(printf, 2, 3))) struct tracer_error *
argument_add(struct insn_plugin *plugin, const char *fmt, ...)
{
	char *argument;
	va_list args;
	va_start(args, fmt);
	int size = vec_reserve(&plugin->argv, plugin->argv.count + 1)
			   ? vasprintf(&argument, fmt, args)
			   : -1;
	va_end(args);
	if (size < 0)
		return tracer_error_nomem();
	plugin->argv.items[plugin->argv.count++] = argument;
	plugin->own_arguments++;
	return NULL;
}

static struct tracer_error *program_check(const char *path)
{
	unsigned char ident[EI_NIDENT] = { 0 };
	scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd >= 0 && read(fd, ident, sizeof(ident)) > 0 && !memcmp(ident, ELFMAG, SELFMAG) &&
	    ident[EI_CLASS] != ELFCLASS64)
		return tracer_error_create(-ENOEXEC, "%s is a 32-bit program; -e insn needs x86-64",
					   path);
	return NULL;
}

static struct tracer_error *tool_add(struct insn_plugin *plugin)
{
	scoped_free char *tool = NULL;
	struct tracer_error *err = installed_path(INSN_TOOL_NAME, &tool);
	if (err)
		return tracer_error_wrap(err,
					 "-e insn with a command needs Tracer's Valgrind tool, "
					 "which is built from the package valgrind");
	return argument_add(plugin, "%s", tool);
}

/* Adds to what Valgrind finds by its own symbols, which also serve libraries and children. */
static struct tracer_error *within_add(struct insn_plugin *plugin, const char *program,
				       const char *pattern)
{
	TRY(argument_add(plugin, "--within=%s", pattern));
	scoped(image_close_pointee) struct image *image = NULL;
	struct stat status;
	tracer_error_destroy(image_open_path(program, &image));
	if (!image || stat(program, &status) < 0)
		return NULL;
	scoped(buf_deinit) struct buf list = { 0 };
	buf_printf(&list, "%ju", (uintmax_t)status.st_ino);
	size_t position = 0;
	for (uint64_t offset;
	     list.size < ENTRIES_TEXT_LIMIT && entry_find_next(image, pattern, &position, &offset);)
		buf_printf(&list, ",%" PRIu64, offset);
	return list.failed ? tracer_error_nomem() : argument_add(plugin, "--entries=%s", list.data);
}

static struct tracer_error *valgrind_prepare(struct record_session *session,
					     struct insn_plugin *plugin)
{
	static const char *const fixed[] = {
		"--command-line-only=yes",
		"-q",
		"--vgdb=no",
		"--trace-children=yes",
		"--fair-sched=yes",
		"--max-threads=2048",
		"--show-below-main=yes",
	};
	json_t *options = session->options;
	TRY(program_check(session->program));
	TRY(tool_add(plugin));
	TRY(argument_add(plugin, "--tool=%s", INSN_TOOL_NAME));
	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		TRY(argument_add(plugin, "%s", fixed[i]));
	if (option_given(options, "no_children"))
		TRY(argument_add(plugin, "--children=no"));
	TRY(argument_add(plugin, "--ring=%d", plugin->ring_fd));
	TRY(argument_add(plugin, "--every=%" PRIu64, option_number(options, "every", 1)));
	TRY(argument_add(plugin, "--max-insns=%" PRIu64, option_number(options, "max_insns", 0)));
	if (json_is_true(json_object_get(options, "paused")))
		TRY(argument_add(plugin, "--paused=yes"));
	if (option_given(options, "within"))
		TRY(within_add(plugin, session->program, option_string(options, "within", "")));
	TRY(argument_add(plugin, "--"));
	char **word = session->argv;
	do {
		if (!vec_push(&plugin->argv, *word))
			return tracer_error_nomem();
	} while (*word++);
	session->argv = plugin->argv.items;
	session->program = *session->argv;
	/* The stacks that the kernel sees are Valgrind's. */
	json_object_del(options, "stacks");
	json_object_del(options, "stack_size");
	TRY(option_set(options, "no_stacks", json_true()));
	return option_set(options, "insn_hosted", json_true());
}

static struct tracer_error *target_add(struct insn_plugin *plugin, const json_t *options,
				       uint32_t id, bool one_thread)
{
	struct stepper_options stepper = {
		.pid = procfs_status_id(id, "Tgid", 0),
		.only_tid = one_thread ? id : 0,
		.children = !option_given(options, "no_children"),
		.regions = json_is_true(json_object_get(options, "paused")),
		.every = option_number(options, "every", 1),
		.max_insns = option_number(options, "max_insns", UINT64_MAX),
		.first_block_id = (uint32_t)plugin->targets.count << BLOCK_ID_SHIFT,
	};
	/* What is said of a missing target is the same for every event. */
	if (!stepper.pid)
		return NULL;
	TRY(stepper_check(id));
	const char *function =
		option_string(options, "within", stepper.regions ? "tracer_start" : NULL);
	if (function)
		TRY(stepper_find_entries(id, function, &stepper.entries));
	return vec_push(&plugin->targets, (struct target){ stepper, 0 }) ? NULL
									 : tracer_error_nomem();
}

static struct tracer_error *steppers_prepare(json_t *options, struct insn_plugin *plugin)
{
	size_t index;
	const json_t *id;
	json_array_foreach(json_object_get(options, "pid"), index, id)
		TRY(target_add(plugin, options, (uint32_t)json_integer_value(id), false));
	json_array_foreach(json_object_get(options, "tid"), index, id)
		TRY(target_add(plugin, options, (uint32_t)json_integer_value(id), true));
	json_t *count = json_integer((json_int_t)plugin->targets.count);
	return json_object_set_new(options, "insn_steppers", count) ? tracer_error_nomem() : NULL;
}

static struct tracer_error *insn_prepare(struct record_session *session, void *state, bool *active)
{
	struct insn_plugin *plugin = state;
	json_t *options = session->options;
	if (!events_include(json_object_get(options, "events"), "insn"))
		return NULL;
	*active = true;
	plugin->ring_fd = -1;
	TRY(usage_check(session));
	TRY(events_adjust(options, session->argv));
	TRY(user_ring_create(INSN_RING_SHAPE, &plugin->ring_fd));
	TRY(message_add_fd(&session->request, INSN_RING_NAME, plugin->ring_fd));
	return session->argv ? valgrind_prepare(session, plugin)
			     : steppers_prepare(options, plugin);
}

static void insn_in_child(struct record_session *session, void *state)
{
	const struct insn_plugin *plugin = state;
	fcntl(plugin->ring_fd, F_SETFD, 0);
}

static struct tracer_error *insn_started(struct record_session *session, void *state)
{
	struct insn_plugin *plugin = state;
	vec_for_each(&plugin->targets, target)
		TRY(stepping_start(target->options, plugin->ring_fd, &target->worker));
	if (plugin->targets.count)
		progress_say("Single-stepping is intrusive: %s runs some 100,000 times slower.",
			     option_given(session->options, "within") ? "the function"
								      : "the process");
	return NULL;
}

static void insn_stopping(struct record_session *session, void *state)
{
	struct insn_plugin *plugin = state;
	vec_for_each(&plugin->targets, target)
		stepping_stop(&target->worker);
}

static void insn_deinit(struct record_session *session, void *state)
{
	struct insn_plugin *plugin = state;
	insn_stopping(session, state);
	for (size_t i = 0; i < plugin->own_arguments; i++)
		free(plugin->argv.items[i]);
	vec_deinit(&plugin->argv);
	vec_deinit(&plugin->targets);
	close_if_open(&plugin->ring_fd);
}

static const struct record_plugin insn_plugin = {
	.name = "insn",
	.state_size = sizeof(struct insn_plugin),
	.prepare = insn_prepare,
	.in_child = insn_in_child,
	.started = insn_started,
	.stopping = insn_stopping,
	.deinit = insn_deinit,
};
REGISTER(record_plugins, insn_plugin);
