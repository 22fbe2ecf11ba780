#include "analysis/latency/files.h"
#include "views/view.h"

static struct tracer_error *files_run(struct tracer_reader *reader, const json_t *options,
				      struct rows *rows)
{
	return files_analyse(reader, rows);
}

static const struct view files_view = {
	.name = "syscalls",
	.by = "file",
	.summary = "time and bytes by file and socket",
	.kinds = KIND_BIT(EVENT_syscall),
	.source = "-e syscalls",
	.one_pass = true,
	.text_limit = 30,
	.run = files_run,
};
REGISTER(views, files_view);
