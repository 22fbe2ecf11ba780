/* tracectl import, and the same conversion behind `-i perf.data`. */
#include "perfdata/import.h"

#include <fcntl.h>

#include "common/input.h"
#include "common/output.h"
#include "perfdata/abi.h"
#include "text/units.h"

static const struct option_spec import_options[] = {
	{ "output", 'o', OPTION_STRING, "FILE", "the trace (" DEFAULT_TRACE_PATH "); - is stdout" },
	DEBUG_FILE_OPTIONS,
	{ 0 },
};

static struct tracer_error *convert(int fd, const char *name, const json_t *options, int trace_fd,
				    struct perf_import_options how, struct perf_import_totals *ret)
{
	scoped(debug_file_options_deinit) struct local_options local = { 0 };
	TRY(debug_file_options_read(options, &local));
	how.local = local;
	struct tracer_error *err = perf_import(fd, trace_fd, &how, ret);
	return err ? tracer_error_wrap(err, "%s", name) : NULL;
}

static struct tracer_error *convert_input(int fd, const char *name, const json_t *options,
					  int trace_fd)
{
	struct perf_import_totals totals;
	return convert(fd, name, options, trace_fd, (struct perf_import_options){ 0 }, &totals);
}

static const struct input_format perf_format = { PERF_MAGIC, convert_input };
REGISTER(input_formats, perf_format);

static void warn_of(void *name, const char *text)
{
	cli_warn("%s: %s", (const char *)name, text);
}

static void print_totals(const struct perf_import_totals *totals, const struct output *output)
{
	fprintf(stderr, "Imported %s samples", human_count(totals->samples).text);
	if (totals->pt_bytes)
		fprintf(stderr, " and %s of Intel PT", human_size(totals->pt_bytes).text);
	if (totals->trace.lost)
		fprintf(stderr, " (%s events were lost)", human_count(totals->trace.lost).text);
	fprintf(stderr, " in %s.\n", human_size(totals->trace.bytes).text);
	output_print_hint(output);
}

static struct tracer_error *import_with(const json_t *options)
{
	const json_t *words = json_object_get(options, "arguments");
	if (json_array_size(words) > 1)
		return tracer_error_create(-EINVAL,
					   "name one perf.data file; the trace follows -o");
	const char *path = json_string_value(json_array_get(words, 0)) ?: "perf.data";
	bool is_stdin = !strcmp(path, "-");
	const char *name = is_stdin ? "stdin" : path;
	scoped_fd fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return tracer_error_create(errno, "open %s", name);
	if (isatty(fd))
		return tracer_error_create(-EINVAL,
					   "pipe `perf record -o -` into it, or name a file");

	scoped(output_close) struct output output = OUTPUT_INIT;
	TRY(output_open(&output, option_string(options, "output", DEFAULT_TRACE_PATH)));
	struct perf_import_totals totals;
	struct perf_import_options how = { .on_note = warn_of, .arg = (void *)name };
	TRY(convert(fd, name, options, output.fd, how, &totals));
	TRY(output_commit(&output));
	print_totals(&totals, &output);
	return NULL;
}

static int import_main(int argc, char **argv)
{
	const struct option_spec *const tables[] = { import_options, NULL };
	struct usage usage = {
		"import",
		"[PERF.DATA] [-o FILE]",
		"Converts a recording of perf's into a trace, with names and code from this "
		"machine.",
		"  tracectl import perf.data -o trace.trc\n"
		"  perf record -g -o - make | tracectl import -\n",
		tables,
	};
	int status;
	scoped_json *options = options_parse(&usage, argc, argv, NULL, &status);
	return options ? cli_status("import", import_with(options)) : status;
}

static const struct command import_command = { "import", "convert a perf.data file into a trace",
					       import_main };
REGISTER(commands, import_command);
