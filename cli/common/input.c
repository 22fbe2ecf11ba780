#include "common/input.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "analysis/requests/filter.h"
#include "base/io.h"
#include "base/parse.h"
#include "base/temporary.h"
#include "common/losses.h"
#include "common/terminal.h"
#include "symbols/inspector.h"
#include "text/units.h"

#define DEFAULT_TRACE "trace.trc"
#define MAGIC_SIZE 8

const struct option_spec input_options[] = {
	{ "input", 'i', OPTION_STRING, "FILE", "the trace (" DEFAULT_TRACE "); - is stdin" },
	{ 0 },
};

const struct option_spec filter_options[] = {
	{ "pid", 'p', OPTION_NUMBERS, "LIST", "only these processes" },
	{ "tid", 't', OPTION_NUMBERS, "LIST", "only these threads" },
	{ "comm", 0, OPTION_STRING, "GLOB", "only threads with such a name" },
	{ "request", 0, OPTION_STRING, "GLOB", "only the work on requests with such a name" },
	{ "cpu", 'C', OPTION_NUMBERS, "LIST", "only events on these CPUs" },
	{ "from", 0, OPTION_STRING, "TIME", "start this far in; -2s counts from the end" },
	{ "to", 0, OPTION_STRING, "TIME", "end this far in; -2s counts from the end" },
	{ "native", 0, OPTION_FLAG, NULL, "show interpreters' own frames too" },
	DEBUG_FILE_OPTIONS,
	{ 0 },
};

/* Makes *fd stand for the file that was just written, from its start. */
static void descriptor_replace(int *fd, int written)
{
	close_if_open(fd);
	lseek(written, 0, SEEK_SET);
	*fd = written;
}

static struct tracer_error *pipe_spool(int *fd)
{
	scoped_fd copy = -1;
	TRY(temporary_open(&copy));
	char block[64 * KIB];
	for (ssize_t size; (size = read(*fd, block, sizeof(block)));) {
		if (size < 0)
			return tracer_error_create(errno, "read the pipe");
		int errnum = write_all(copy, block, (size_t)size);
		if (errnum)
			return tracer_error_create(errnum, "copy the pipe to a file (set TMPDIR)");
	}
	descriptor_replace(fd, take_fd(copy));
	return NULL;
}

/* Whether a pipe starts as another tool's file does. tee() takes nothing out of it. */
static bool pipe_is_foreign(int fd)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return false;
	scoped_fd read_end = ends[0];
	scoped_fd write_end = ends[1];
	char first;
	if (tee(fd, write_end, 1, 0) != 1 || read(read_end, &first, 1) != 1)
		return false;
	registry_for_each(input_formats, format)
		if (first == format->magic[0])
			return true;
	return false;
}

static struct tracer_error *foreign_convert(const struct input *input, int *fd)
{
	char magic[MAGIC_SIZE];
	if (pread(*fd, magic, sizeof(magic), 0) != sizeof(magic))
		return NULL;
	registry_for_each(input_formats, format) {
		if (memcmp(magic, format->magic, sizeof(magic)) != 0)
			continue;
		scoped_fd trace = -1;
		TRY(temporary_open(&trace));
		TRY(format->convert(*fd, input->name, input->options, trace));
		descriptor_replace(fd, take_fd(trace));
		break;
	}
	return NULL;
}

static void interrupt_ignore(int signal)
{
}

/* Ctrl-C on `record -o - | report -i -` is meant for the recorder. A second one ends us too. */
static void interrupt_outlive(void)
{
	struct sigaction action = { .sa_handler = interrupt_ignore,
				    .sa_flags = (int)(SA_RESTART | SA_RESETHAND) };
	sigaction(SIGINT, &action, NULL);
}

static struct tracer_error *source_open(const char *path, int *ret)
{
	bool is_stdin = !strcmp(path, "-");
	if (is_stdin && isatty(STDIN_FILENO))
		return tracer_error_create(-EINVAL, "stdin is a terminal; pipe a trace into it");
	int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			  : open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return tracer_error_create(
			-ENOENT,
			"%s: no such file; name a trace, or make one with 'tracectl record'", path);
	if (fd < 0 && errno == EACCES)
		return tracer_error_create(
			-EACCES, "%s: permission denied; read it as the user who recorded it",
			path);
	if (fd < 0)
		return tracer_error_create(errno, "open %s", path);
	*ret = fd;
	return NULL;
}

static bool counts_from_end(const json_t *options, const char *key)
{
	const char *text = option_string(options, key, "");
	return text[strspn(text, " ")] == '-';
}

static struct tracer_error *time_option(const struct input *input, const char *key, uint64_t *ret)
{
	const char *text = option_string(input->options, key, NULL);
	if (!text)
		return NULL;
	bool from_end = counts_from_end(input->options, key);
	uint64_t offset = 0;
	struct tracer_error *err = parse_duration(from_end ? strchr(text, '-') + 1 : text, &offset);
	if (err)
		return tracer_error_wrap(err, "--%s", key);
	uint64_t start = tracer_reader_start_ns(input->reader);
	uint64_t end = tracer_reader_end_ns(input->reader);
	*ret = from_end ? end - MIN(offset, end - start) : start + MIN(offset, UINT64_MAX - start);
	return NULL;
}

/* A new array, which is NULL only if memory ran out. */
static uint32_t *numbers_option(const json_t *options, const char *key, uint32_t *count)
{
	const json_t *array = json_object_get(options, key);
	*count = (uint32_t)json_array_size(array);
	uint32_t *numbers = calloc((size_t)*count + 1, sizeof(*numbers));
	for (uint32_t i = 0; numbers && i < *count; i++)
		numbers[i] = (uint32_t)json_integer_value(json_array_get(array, i));
	return numbers;
}

static struct tracer_error *input_filter(struct input *input)
{
	struct tracer_filter filter = { .size = sizeof(filter),
					.comm = option_string(input->options, "comm", NULL) };
	TRY(time_option(input, "from", &filter.from_ns));
	TRY(time_option(input, "to", &filter.to_ns));
	uint64_t end = tracer_reader_end_ns(input->reader);
	if (filter.to_ns && filter.from_ns > filter.to_ns)
		return tracer_error_create(-EINVAL, "--from is later than --to");
	if (filter.from_ns > end && !reader_is_stream(input->reader))
		cli_warn("--from is past the end: the trace lasts %s",
			 human_duration(end - tracer_reader_start_ns(input->reader)).text);

	scoped_free uint32_t *pids = numbers_option(input->options, "pid", &filter.pid_count);
	scoped_free uint32_t *tids = numbers_option(input->options, "tid", &filter.tid_count);
	scoped_free uint32_t *cpus = numbers_option(input->options, "cpu", &filter.cpu_count);
	if (!pids || !tids || !cpus)
		return tracer_error_nomem();
	filter.pids = pids;
	filter.tids = tids;
	filter.cpus = cpus;
	return tracer_reader_filter(input->reader, &filter);
}

static void problem_warn(void *arg, const char *text)
{
	cli_warn("%s", text);
}

struct tracer_error *debug_file_options_read(const json_t *options, struct local_options *ret)
{
	const json_t *given = json_object_get(options, "debug_dir");
	const char **directories = calloc(json_array_size(given) + 1, sizeof(char *));
	if (!directories)
		return tracer_error_nomem();
	for (size_t i = 0; i < json_array_size(given); i++)
		directories[i] = json_string_value(json_array_get(given, i));
	*ret = (struct local_options){
		.debug_dirs = directories,
		.debuginfod = option_string(options, "debuginfod", NULL),
		.debuginfod_ns = option_number(options, "debuginfod_timeout", 0),
	};
	return NULL;
}

void debug_file_options_deinit(struct local_options *local)
{
	free((void *)local->debug_dirs);
}

static struct tracer_error *input_find_names(struct input *input)
{
	if (!option_given(input->options, "debug_dir") &&
	    !option_given(input->options, "debuginfod"))
		return NULL;
	scoped(debug_file_options_deinit) struct local_options local = { 0 };
	TRY(debug_file_options_read(input->options, &local));
	struct inspector_options options = { .only_debug_files = true, .on_problem = problem_warn };
	TRY(inspector_create_local(&local, &options, &input->inspector));
	reader_set_namer(input->reader, inspector_namer(input->inspector));
	return NULL;
}

static void input_on_chunk(void *arg)
{
	struct input *input = arg;
	uint64_t done, total;
	reader_progress(input->reader, &done, &total);
	if (done < input->position) {
		losses_new_pass(input->losses);
		input->rewinds++;
	}
	input->position = done;
	if (input->flushes_stdout)
		stdout_flush();
	progress_show(done, total, input->rewinds + 1);
}

struct tracer_error *input_open(struct input *input, const json_t *options, const char *path,
				enum input_access access)
{
	path = path ?: option_string(options, "input", DEFAULT_TRACE);
	input->options = options;
	input->name = strcmp(path, "-") != 0 ? path : "stdin";

	scoped_fd fd = -1;
	TRY(source_open(path, &fd));
	if (lseek(fd, 0, SEEK_CUR) < 0) {
		interrupt_outlive();
		if (access == INPUT_REWINDS || counts_from_end(options, "from") ||
		    counts_from_end(options, "to") || option_given(options, "request") ||
		    pipe_is_foreign(fd))
			TRY(pipe_spool(&fd));
	}
	TRY(foreign_convert(input, &fd));
	struct tracer_error *err = tracer_reader_open_fd(fd, &input->reader);
	if (err)
		return tracer_error_wrap(err, "%s", input->name);

	input->losses = losses_create(input->reader);
	if (!input->losses)
		return tracer_error_nomem();
	reader_on_chunk(input->reader, input_on_chunk, input);
	if (option_given(options, "native"))
		reader_show_internal_frames(input->reader);
	TRY(input_find_names(input));
	TRY(input_filter(input));
	losses_narrow(input->losses, option_given(options, "from") || option_given(options, "to"));
	const char *request = option_string(options, "request", NULL);
	return request ? requests_narrow_reader(input->reader, request) : NULL;
}

void input_close(struct input *input)
{
	progress_clear();
	tracer_reader_close(input->reader);
	inspector_destroy(input->inspector);
	losses_destroy(input->losses);
	*input = (struct input){ 0 };
}

struct tracer_error *input_restart(struct input *input)
{
	if (input->started)
		TRY(reader_rewind(input->reader));
	input->started = true;
	reader_want(input->reader, ALL_KINDS);
	return NULL;
}

struct tracer_error *input_refuse_arguments(const json_t *options, size_t allowed)
{
	const json_t *word = json_array_get(json_object_get(options, "arguments"), allowed);
	if (!word)
		return NULL;
	return tracer_error_create(-EINVAL, "unexpected '%s'; a trace's name follows -i",
				   json_string_value(word));
}

json_t *input_warnings(struct input *input)
{
	json_t *warnings = json_array();
	const char *damage = tracer_reader_warning(input->reader);
	if (damage)
		json_array_append_new(warnings, json_string_nocheck(damage));
	losses_describe(input->losses, input->is_exported, warnings);
	return warnings;
}

void input_warn(struct input *input)
{
	scoped_json *warnings = input_warnings(input);
	stdout_flush();
	for (size_t i = 0; i < json_array_size(warnings); i++)
		cli_warn("%s: %s", input->name, json_string_value(json_array_get(warnings, i)));
}
