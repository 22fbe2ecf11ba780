/* tracectl export: finds the format, and gives it the trace and the file. */
#include "exports/export.h"

#include "common/outfile.h"
#include "text/safe.h"
#include "text/suggest.h"

static const struct option_spec export_options[] = {
	{ "format", 'f', OPTION_STRING, "FORMAT", "one of the above" },
	{ "output", 'o', OPTION_STRING, "FILE", "where to write; stdout if - or not given" },
	{ 0 },
};

static struct tracer_error *exporter_find(const json_t *options, const struct exporter **ret)
{
	struct suggestion suggestion = { .typed = option_string(options, "format", NULL) };
	if (!suggestion.typed)
		return tracer_error_create(-EINVAL, "say which --format to write");
	registry_for_each(exporters, exporter) {
		*ret = exporter;
		if (!strcasecmp(exporter->name, suggestion.typed))
			return NULL;
		suggestion_offer(&suggestion, exporter->name);
	}
	return suggestion_error(&suggestion, "format");
}

static struct tracer_error *export_with(const json_t *options)
{
	TRY(input_refuse_arguments(options, 0));
	const struct exporter *exporter = NULL;
	TRY(exporter_find(options, &exporter));
	const char *path = option_string(options, "output", "-");
	if (exporter->binary && !strcmp(path, "-") && isatty(STDOUT_FILENO))
		return tracer_error_create(-EINVAL, "%s is not for a terminal; name a file with -o",
					   exporter->name);

	scoped_input input = { .is_exported = true };
	scoped_outfile(out);
	TRY(input_open(&input, options, NULL, INPUT_REWINDS));
	TRY(outfile_open(&out, path));
	TRY(exporter->write(&input, out.stream));
	TRY(outfile_commit(&out));
	input_warn(&input);
	return NULL;
}

static int export_main(int argc, char **argv)
{
	scoped(buf_deinit) struct buf about = { 0 };
	scoped_free const struct option_spec **tables =
		calloc(registry_size(exporters) + 4, sizeof(*tables));
	if (!tables)
		return cli_fail(tracer_error_nomem());
	size_t count = 0;
	tables[count++] = export_options;
	tables[count++] = input_options;
	text_put(&about, "Writes a trace in a format that another tool reads.\n\nFormats:");
	registry_for_each(exporters, exporter) {
		buf_printf(&about, "\n  %-11s %s", exporter->name, exporter->summary);
		if (exporter->options)
			tables[count++] = exporter->options;
	}
	tables[count] = filter_options;

	struct usage usage = {
		"export",
		"--format FORMAT [OPTION...]",
		text_string(&about),
		"  tracectl export --format flamegraph -o cpu.svg\n"
		"  tracectl export --format pprof --measure waits -o waits.pb.gz\n"
		"  tracectl export --format perfetto --from -2s -o last.pftrace\n"
		"  tracectl export --format otlp --signal traces -o spans.pb\n",
		tables,
	};
	int status;
	scoped_json *options = options_parse(&usage, argc, argv, NULL, &status);
	return options ? cli_status("export", export_with(options)) : status;
}

static const struct command export_command = { "export",
					       "write a flame graph, or another tool's format",
					       export_main };
REGISTER(commands, export_command);
