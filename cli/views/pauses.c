#include "analysis/latency/pauses.h"

#include "views/view.h"

static struct tracer_error *pauses_run(struct tracer_reader *reader, const json_t *options,
				       struct rows *rows)
{
	return pauses_list(reader, rows);
}

static const struct view pauses_view = {
	.name = "pauses",
	.summary = "when the garbage collector stopped the program",
	.examples = "  tracectl record -p 4242 -d 10s && tracectl report pauses\n",
	.kinds = KIND_BIT(EVENT_pause),
	.one_pass = true,
	.text_limit = 10,
	.run = pauses_run,
};
REGISTER(views, pauses_view);
