#include "analysis/totals.h"
#include "views/view.h"

static const struct view stat_view = {
	.name = "stat",
	.summary = "counter totals and their ratios",
	.examples = "  tracectl record -e +instructions -- ./program && tracectl report stat\n",
	.kinds = ALL_KINDS,
	.one_pass = true,
	.of_totals = totals_stat,
};
REGISTER(views, stat_view);
