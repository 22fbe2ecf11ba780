#include "analysis/memory/maps.h"

#include "text/suggest.h"
#include "views/view.h"

static struct tracer_error *maps_run(struct tracer_reader *reader, const json_t *options,
				     struct rows *rows)
{
	static const char *const keys[] = { "pid", "faults", "size", NULL };
	size_t key = 0;
	TRY(choice_find("--sort", option_string(options, "sort", keys[0]), keys, &key));
	return maps_with_faults(reader, (enum maps_order)key, rows);
}

static const struct option_spec maps_options[] = {
	{ "sort", 0, OPTION_STRING, "KEY", "pid (then address), faults or size" },
	{ 0 },
};

static const struct view maps_view = {
	.name = "maps",
	.summary = "memory mappings, and the page faults in each",
	.options = maps_options,
	.examples = "  tracectl report maps --sort faults --limit 10\n",
	.kinds = KIND_BIT(EVENT_fault),
	.source = "-e faults",
	.one_pass = true,
	.run = maps_run,
};
REGISTER(views, maps_view);
