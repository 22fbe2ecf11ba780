#include "analysis/memory/memory.h"

#include "views/view.h"

#define WORKING_SET_POINTS 20
#define WORKING_SET_POINT_LIMIT 10000

static struct tracer_error *data_run(struct tracer_reader *reader, const json_t *options,
				     struct rows *rows)
{
	return memory_by_name(reader, MEMORY_BY_DATA, rows);
}

static struct tracer_error *function_run(struct tracer_reader *reader, const json_t *options,
					 struct rows *rows)
{
	return memory_by_name(reader, MEMORY_BY_FUNCTION, rows);
}

static struct tracer_error *level_run(struct tracer_reader *reader, const json_t *options,
				      struct rows *rows)
{
	return memory_by_name(reader, MEMORY_BY_LEVEL, rows);
}

static struct tracer_error *page_run(struct tracer_reader *reader, const json_t *options,
				     struct rows *rows)
{
	return memory_by_page(reader, rows);
}

static struct tracer_error *cacheline_run(struct tracer_reader *reader, const json_t *options,
					  struct rows *rows)
{
	return memory_by_cacheline(reader, rows);
}

static struct tracer_error *time_run(struct tracer_reader *reader, const json_t *options,
				     struct rows *rows)
{
	uint64_t points = option_number(options, "limit", 0) ?: WORKING_SET_POINTS;
	return memory_by_time(reader, MIN(points, WORKING_SET_POINT_LIMIT), rows);
}

#define MEMORY_VIEW(variable, ...)                \
	static const struct view variable = {     \
		.name = "memory",                 \
		.kinds = MEMORY_KINDS,            \
		.source = "-e memory or -e insn", \
		.text_limit = 30,                 \
		__VA_ARGS__,                      \
	};                                        \
	REGISTER(views, variable)

MEMORY_VIEW(data_view, .summary = "reads and writes by variable, allocation site, stack or mapping",
	    .examples = "  tracectl report memory --by cacheline --limit 10\n", .one_pass = true,
	    .run = data_run);
MEMORY_VIEW(function_view, .by = "function", .summary = "the code that makes the accesses",
	    .one_pass = true, .run = function_run);
MEMORY_VIEW(page_view, .by = "page", .summary = "pages, with physical addresses for root",
	    .one_pass = true, .run = page_run);
MEMORY_VIEW(cacheline_view, .by = "cacheline",
	    .summary = "cache lines, first those that several threads write", .one_pass = true,
	    .run = cacheline_run);
MEMORY_VIEW(level_view, .by = "level", .summary = "cache levels and latency, from hardware samples",
	    .one_pass = true, .run = level_run);
MEMORY_VIEW(time_view, .by = "time", .summary = "the working set over time", .run = time_run);

static const struct summary_section memory_section = {
	.name = "memory",
	.title = "Memory touched",
	.order = 75,
	.kinds = KIND_BIT(EVENT_access),
	.limit = 3,
	.keys = (const char *const[]){ "percent", "reads", "writes", "data", NULL },
	.view = "memory",
	.run = data_run,
};
REGISTER(summary_sections, memory_section);
