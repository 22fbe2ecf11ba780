/*
 * record --call. The daemon probes a file once it sees it mapped, by which time a new program is
 * running. So the files that are known beforehand go with the request, and are probed first.
 */
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/spawn.h"
#include "probes/pattern.h"
#include "probes/trigger.h"
#include "programs.h"
#include "record/call_symbols.h"
#include "symbols/finder.h"

static struct tracer_error *file_offer(struct record_session *session, const char *path)
{
	char magic[4];
	scoped_fd fd = open_regular(path);
	if (fd < 0 || session->request.fd_count >= CALL_FILE_LIMIT ||
	    pread(fd, magic, sizeof(magic), 0) != sizeof(magic) || memcmp(magic, "\177ELF", 4) != 0)
		return NULL;
	TRY(message_add_fd(&session->request, "calls", fd));
	char real[PATH_MAX];
	return call_symbols_offer(session, fd, realpath(path, real) ?: path);
}

/* What the loader lists for the program, which it does not run; NULL if it cannot. */
static FILE *libraries_list(const char *program)
{
	char path[PATH_MAX];
	scoped_fd output = memfd_create("libraries", MFD_CLOEXEC);
	if (output < 0 || !realpath(program, path))
		return NULL;
	pid_t pid;
	char *argv[] = { DYNAMIC_LOADER, "--list", path, NULL };
	int failed = spawn_with_streams(DYNAMIC_LOADER, argv,
					(int[]){ STREAM_KEPT, output, STREAM_NULL }, &pid);
	if (failed || waitpid(pid, NULL, 0) < 0 || lseek(output, 0, SEEK_SET) < 0)
		return NULL;
	FILE *list = fdopen(output, "r");
	if (list)
		take_fd(output);
	return list;
}

static struct tracer_error *program_offer(struct record_session *session, const char *program)
{
	TRY(file_offer(session, program));
	scoped_file *list = libraries_list(program);
	scoped_free char *line = NULL;
	for (size_t capacity = 0; list && getline(&line, &capacity, list) > 0;) {
		char *path = strchr(line, '/'), *address = strrchr(line, '(');
		if (!path || address <= path)
			continue;
		address[-1] = 0;
		TRY(file_offer(session, path));
	}
	return NULL;
}

/* A program that a wrapper such as env runs, or a plug-in, is often among the arguments. */
static struct tracer_error *command_offer(struct record_session *session)
{
	TRY(program_offer(session, session->program));
	for (char **word = session->argv + 1; *word && word < session->argv + CALL_FILE_LIMIT;
	     word++)
		TRY(file_offer(session, *word));
	return NULL;
}

/* Mappings name a file by its real path, so that is what the pattern must say. */
static struct tracer_error *pattern_prepare(struct record_session *session, json_t *text)
{
	struct call_pattern pattern;
	char path[PATH_MAX];
	struct stat status;
	TRY(call_pattern_parse(json_string_value(text), &pattern));
	if (!realpath(pattern.object, path) || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return NULL;
	scoped_json *resolved = json_sprintf("%s@%s", pattern.function, path);
	if (resolved && strchr(pattern.object, '/'))
		json_string_set(text, json_string_value(resolved));
	return file_offer(session, path);
}

static struct tracer_error *triggers_add(const json_t *triggers, json_t *patterns)
{
	for (size_t i = 0; i < json_array_size(triggers); i++) {
		struct trigger_rule rule;
		TRY(trigger_parse(json_string_value(json_array_get(triggers, i)), &rule));
		if (rule.subject == TRIGGER_CALL &&
		    json_array_append_new(patterns, json_string_nocheck(rule.name)))
			return tracer_error_nomem();
	}
	return NULL;
}

static struct tracer_error *calls_prepare(struct record_session *session, void *state, bool *active)
{
	scoped_json *patterns =
		json_incref(json_object_get(session->options, "call")) ?: json_array();
	TRY(triggers_add(json_object_get(session->options, "trigger"), patterns));
	if (!json_array_size(patterns))
		return NULL;
	if (json_object_set(session->options, "call", patterns))
		return tracer_error_nomem();
	for (size_t i = 0; i < json_array_size(patterns); i++)
		TRY(pattern_prepare(session, json_array_get(patterns, i)));
	return session->argv ? command_offer(session) : call_symbols_offer_running(session);
}

static const struct record_plugin calls_plugin = {
	.name = "calls",
	.prepare = calls_prepare,
};
REGISTER(record_plugins, calls_plugin);
