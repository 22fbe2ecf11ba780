#include "perfdata/export.h"

#include <sys/stat.h>

#include "common/output.h"
#include "exports/export.h"

#define NAMES_SUFFIX ".names"

/* Appends where the runtimes' names go: beside -o's file, and nowhere for a pipe or a device. */
static struct tracer_error *names_path_put(struct buf *path, const struct input *input, FILE *out)
{
	const char *output = option_string(input->options, "output", "-");
	struct stat status;
	if (out == stdout || (!lstat(output, &status) && !S_ISREG(status.st_mode)))
		return NULL;
	scoped_free char *directory = *output == '/' ? NULL : getcwd(NULL, 0);
	if (*output != '/' && !directory)
		return tracer_error_create(errno, "find the current directory");
	buf_printf(path, "%s%s%s" NAMES_SUFFIX, directory ?: "", directory ? "/" : "", output);
	if (path->size >= PATH_MAX)
		return tracer_error_create(ENAMETOOLONG, "name a file beside %s", output);
	return path->failed ? tracer_error_nomem() : NULL;
}

static struct tracer_error *perf_write(struct input *input, FILE *out)
{
	scoped(buf_deinit) struct buf path = { 0 };
	/* Intel PT is decoded from a sample's real address. */
	if (!source_was_recorded(input->reader, "pt"))
		TRY(names_path_put(&path, input, out));
	const char *names_path = (const char *)path.data;
	/* Without the names, an interpreter's own frames stand for what it runs. */
	if (!names_path)
		reader_show_internal_frames(input->reader);
	scoped(export_names_deinit) struct export_names names = { 0 };
	TRY(perf_export(input->reader, out, names_path, &names));
	if (!intern_count(&names.functions))
		return NULL;
	scoped(output_close) struct output file = OUTPUT_INIT;
	TRY(output_open(&file, names_path));
	TRY(export_names_write(&names, input->reader, file.fd));
	return output_commit(&file);
}

static const struct exporter perf_exporter = {
	.name = "perf",
	.summary = "samples and Intel PT, for perf report and perf script",
	.binary = true,
	.write = perf_write,
};
REGISTER(exporters, perf_exporter);
