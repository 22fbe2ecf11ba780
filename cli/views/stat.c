#include "analysis/totals.h"
#include "views/view.h"

static struct tracer_error *stat_run(struct tracer_reader *reader, const json_t *options,
				     struct rows *rows)
{
	return totals_stat(reader, rows);
}

static const struct view stat_view = {
	.name = "stat",
	.summary = "counter totals and their ratios",
	.examples = "  tracectl record -e +instructions -- ./program && tracectl report stat\n",
	.kinds = ALL_KINDS,
	.one_pass = true,
	.run = stat_run,
};
REGISTER(views, stat_view);
