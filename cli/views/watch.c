#include "analysis/memory/writes.h"
#include "views/view.h"

static struct tracer_error *watch_run(struct tracer_reader *reader, const json_t *options,
				      struct rows *rows)
{
	return writes_by_stack(reader, rows);
}

static const struct view watch_view = {
	.name = "watch",
	.summary = "who wrote the watched variables; `dump --kind watch` lists every write",
	.kinds = KIND_BIT(EVENT_watch),
	.source = "--watch",
	.one_pass = true,
	.text_limit = 20,
	.run = watch_run,
};
REGISTER(views, watch_view);

static const struct summary_section watch_section = {
	.name = "watch",
	.title = "Watched writes",
	.order = 80,
	.kinds = KIND_BIT(EVENT_watch),
	.limit = 3,
	.keys = (const char *const[]){ "writes", "data", "stack", NULL },
	.view = "watch",
	.run = watch_run,
};
REGISTER(summary_sections, watch_section);
