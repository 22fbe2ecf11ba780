#include "analysis/calls/calls.h"

#include "views/view.h"

static struct tracer_error *calls_run(struct tracer_reader *reader, const json_t *options,
				      struct rows *rows)
{
	enum calls_shape shape = option_given(options, "tree") ? CALLS_TREE : CALLS_FLAT;
	return calls_analyse(reader, shape, CALLS_PROBES_OR_INSTRUCTIONS, rows);
}

static struct tracer_error *calls_summarise(struct tracer_reader *reader, const json_t *options,
					    struct rows *rows)
{
	return calls_analyse(reader, CALLS_FLAT, CALLS_PROBES, rows);
}

static const struct option_spec calls_options[] = {
	{ "tree", 0, OPTION_FLAG, NULL, "show each function under its callers", NULL },
	{ 0 },
};

static const struct view calls_view = {
	.name = "calls",
	.summary = "counts and latency of traced functions",
	.options = calls_options,
	.examples = "  tracectl record -p 4321 --call '*Command'\n"
		    "  tracectl report calls --tree\n",
	.kinds = KIND_BIT(EVENT_call),
	.source = "--call FUNCTION (static probes are in `report stat`), -e pt or -e insn",
	.text_limit = 50,
	.run = calls_run,
};
REGISTER(views, calls_view);

static const struct summary_section calls_section = {
	.name = "calls",
	.title = "Calls",
	.order = 60,
	.kinds = KIND_BIT(EVENT_call),
	.limit = 3,
	.keys = (const char *const[]){ "calls", "total_ns", "p99_ns", "function", NULL },
	.view = "calls",
	.run = calls_summarise,
};
REGISTER(summary_sections, calls_section);
