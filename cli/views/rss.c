#include "analysis/memory/rss.h"

#include "views/view.h"

static struct tracer_error *rss_run(struct tracer_reader *reader, const json_t *options,
				    struct rows *rows)
{
	return rss_by_part(reader, rows);
}

static const struct view rss_view = {
	.name = "rss",
	.summary = "where resident memory is, and where it grew",
	.examples = "  tracectl report rss --pid 1234\n",
	.kinds = KIND_BIT(EVENT_resident),
	.source = "-e faults",
	.one_pass = true,
	.text_limit = 30,
	.run = rss_run,
};
REGISTER(views, rss_view);
