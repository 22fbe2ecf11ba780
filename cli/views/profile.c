/* The views of samples: flat, tree, graph and histogram. */
#include "analysis/cpu/profile.h"

#include "print/dot.h"
#include "text/suggest.h"
#include "views/view.h"

#define SAMPLE_SOURCE "-e cpu or a counter"
#define DEFAULT_MIN_PERCENT 0.5
#define DEFAULT_MAX_NODES 80

#define EVENT_OPTION                                                                           \
	{                                                                                      \
		"event", 'e', OPTION_STRING, "NAME", "the sampled event, if there are several" \
	}
#define STRIP_OPTION                                                                          \
	{                                                                                     \
		"strip-unknown", 0, OPTION_FLAG, .help = "leave out functions without a name" \
	}
#define MIN_PERCENT_OPTION                                             \
	{                                                              \
		"min-percent", 0, OPTION_STRING, "P",                  \
			"leave out what has less of the samples (0.5)" \
	}

static struct tracer_error *profile_options_read(const json_t *options, struct profile_options *ret)
{
	static const char *const groupings[] = { "function", "line",	"object",
						 "thread",   "process", NULL };
	static const char *const sorts[] = { "self", "cumul", NULL };
	size_t by = 0, sort = 0;
	TRY(choice_find("--by", option_string(options, "by", groupings[0]), groupings, &by));
	TRY(choice_find("--sort", option_string(options, "sort", sorts[0]), sorts, &sort));
	bool json = option_given(options, "json");
	/* A drawing cut after so many rows would have no edges, so there --limit counts nodes. */
	uint64_t nodes = json ? 0 : option_number(options, "limit", DEFAULT_MAX_NODES);
	*ret = (struct profile_options){
		.event = option_string(options, "event", NULL),
		.strip_unknown = option_given(options, "strip_unknown"),
		.by = (enum flat_grouping)by,
		.sort_by_cumul = sort,
		.callers = option_given(options, "callers"),
		.min_percent = json ? 0 : DEFAULT_MIN_PERCENT,
		.max_nodes = option_number(options, "max_nodes", nodes) ?: SIZE_MAX,
	};
	return option_percent(options, "min_percent", &ret->min_percent);
}

static struct tracer_error *flat_run(struct tracer_reader *reader, const json_t *options,
				     struct rows *rows)
{
	struct profile_options profile;
	TRY(profile_options_read(options, &profile));
	return profile_flat(reader, &profile, rows);
}

static struct tracer_error *tree_run(struct tracer_reader *reader, const json_t *options,
				     struct rows *rows)
{
	struct profile_options profile;
	TRY(profile_options_read(options, &profile));
	return profile_tree(reader, &profile, rows);
}

static struct tracer_error *graph_run(struct tracer_reader *reader, const json_t *options,
				      struct rows *rows)
{
	struct profile_options profile;
	TRY(profile_options_read(options, &profile));
	return profile_graph(reader, &profile, rows);
}

static struct tracer_error *histogram_run(struct tracer_reader *reader, const json_t *options,
					  struct rows *rows)
{
	return profile_histogram(reader, option_string(options, "event", NULL),
				 option_string(options, "argument", ""), rows);
}

static const struct option_spec flat_options[] = {
	{ "by", 0, OPTION_STRING, "WHAT", "function, line, object, thread or process" },
	{ "sort", 0, OPTION_STRING, "KEY", "self, or cumul to count callees too" },
	STRIP_OPTION,
	EVENT_OPTION,
	{ 0 },
};

static const struct view flat_view = {
	.name = "flat",
	.summary = "the functions that used the CPU",
	.options = flat_options,
	.examples = "  tracectl report flat --sort cumul\n"
		    "  tracectl report flat --by line --limit 10\n",
	.kinds = KIND_BIT(EVENT_sample),
	.source = SAMPLE_SOURCE,
	.one_pass = true,
	.run = flat_run,
};
REGISTER(views, flat_view);

static const struct option_spec tree_options[] = {
	{ "callers", 0, OPTION_FLAG,
	  .help = "start from the hot functions, and show who calls them" },
	MIN_PERCENT_OPTION,
	STRIP_OPTION,
	EVENT_OPTION,
	{ 0 },
};

static const struct view tree_view = {
	.name = "tree",
	.summary = "who calls whom, with each branch's share of the samples",
	.options = tree_options,
	.examples = "  tracectl report tree --min-percent 5\n"
		    "  tracectl report tree --callers\n",
	.source = SAMPLE_SOURCE,
	.one_pass = true,
	.run = tree_run,
};
REGISTER(views, tree_view);

static const struct option_spec graph_options[] = {
	{ "max-nodes", 0, OPTION_NUMBER, "N", "draw at most N functions (80); 0 for all" },
	MIN_PERCENT_OPTION,
	STRIP_OPTION,
	EVENT_OPTION,
	{ 0 },
};

static const struct view graph_view = {
	.name = "graph",
	.summary = "the call graph, for Graphviz",
	.options = graph_options,
	.examples = "  tracectl report graph | dot -Tsvg > graph.svg\n",
	.one_pass = true,
	.run = graph_run,
	.print = dot_put,
	.prints_all_rows = true,
};
REGISTER(views, graph_view);

static const struct option_spec histogram_options[] = { EVENT_OPTION, { 0 } };

static const struct view histogram_view = {
	.name = "histogram",
	.summary = "the samples of one function, by instruction",
	.argument = "FUNCTION",
	.options = histogram_options,
	.examples = "  tracectl report histogram dictFind\n",
	.run = histogram_run,
};
REGISTER(views, histogram_view);

static const struct summary_section cpu_section = {
	.name = "cpu",
	.title = "On the CPU",
	.order = 20,
	.kinds = KIND_BIT(EVENT_sample),
	.limit = 5,
	.view = "flat",
	.run = flat_run,
};
REGISTER(summary_sections, cpu_section);
