#include "analysis/memory/heap.h"

#include "analysis/memory/heap_state.h"
#include "common/terminal.h"
#include "print/cell.h"
#include "print/table.h"
#include "text/safe.h"
#include "text/suggest.h"
#include "text/units.h"
#include "views/view.h"

#define TIMELINE_POINTS 500
#define VERBOSE_STACK_LINES 64
#define BLOCK_KINDS (KIND_BIT(EVENT_alloc) | KIND_BIT(EVENT_heap_live) | KIND_BIT(EVENT_heap_flow))

enum form {
	FORM_TABLE,
	FORM_ONELINE,
	FORM_VERBOSE,
};

static const struct option_spec heap_options[] = {
	{ "sort", 0, OPTION_STRING, "KEY",
	  "growth, live, peak, bytes, allocs, temporary or accesses" },
	{ "wrapper", 0, OPTION_REPEATED, "GLOB", "also look past these functions for the caller" },
	{ "oneline", 0, OPTION_FLAG, NULL, "a line for each stack" },
	{ "verbose", 'v', OPTION_FLAG, NULL, "every figure for each stack" },
	{ 0 },
};

static struct tracer_error *heap_run(struct tracer_reader *reader, const json_t *options,
				     struct rows *rows)
{
	static const char *const names[] = { "growth", "live",	    "peak",	"bytes",
					     "allocs", "temporary", "accesses", NULL };
	static const char *const keys[] = { "growth_bytes", "live_bytes", "peak_bytes", "bytes",
					    "allocs",	    "temporary",  "accesses" };
	size_t key = 0, index;
	TRY(choice_find("--sort", option_string(options, "sort", names[0]), names, &key));

	json_t *glob, *given = json_object_get(options, "wrapper");
	scoped_free const char **globs = calloc(json_array_size(given) + 1, sizeof(const char *));
	if (!globs)
		return tracer_error_nomem();
	json_array_foreach(given, index, glob)
		globs[index] = json_string_value(glob);
	TRY(heap_by_stack(reader, globs, rows));
	rows_sort(rows, keys[key]);
	enum form form = option_given(options, "verbose")   ? FORM_VERBOSE
			 : option_given(options, "oneline") ? FORM_ONELINE
							    : FORM_TABLE;
	rows_fact(rows, NULL, NULL, CELL_ID, cell_number(form));
	rows_fact(rows, "stacks", NULL, CELL_COUNT, cell_number(rows->count));
	return rows_error(rows);
}

/* In each line of these, {key} stands for the row's value. A line with a null one is left out. */
static const char *const verbose_lines[] = {
	"{Caller}",
	"  at        {file}:{line}",
	"  live      {live_bytes} in {live_allocs} blocks, {peak_bytes} at the peak",
	"  growing   by {Growing}",
	("  allocated {bytes} in {allocs} blocks: least {min_size}, mean {mean_size}, largest "
	 "{max_size}"),
	"  lifetime  least {min_lifetime_ns}, mean {mean_lifetime_ns}, longest {max_lifetime_ns}",
	"  freed     {temporary} before the next allocation, {migrated} on another CPU",
	("  against the previous block: {overlapped} overlapped it, {same_alloc_cpu} allocated and "
	 "{same_free_cpu} freed on its CPU"),
	"  accesses  {accesses}: {reads} reads, {writes} writes",
	"  accesses for each byte: {accesses_per_byte}",
};

static void line_put(struct buf *out, const struct tracer_reader *reader, const struct rows *rows,
		     size_t row, const char *line)
{
	size_t start = out->size;
	for (const char *open; (open = strchr(line, '{')); line = strchr(open, '}') + 1) {
		char key[32];
		snprintf(key, sizeof(key), "%.*s", (int)strcspn(open + 1, "}"), open + 1);
		struct cell cell = rows_get(rows, row, key);
		if (cell.null) {
			out->size = start;
			return;
		}
		buf_put(out, line, (size_t)(open - line));
		cell_put_text(out, reader, rows->columns[rows_column(rows, key)].type, cell,
			      SIZE_MAX);
	}
	buf_printf(out, "%s\n", line);
}

static void verbose_put(struct buf *out, const struct tracer_reader *reader,
			const struct rows *rows)
{
	for (size_t row = 0; row < rows->count; row++) {
		for (size_t i = 0; i < ARRAY_SIZE(verbose_lines); i++)
			line_put(out, reader, rows, row, verbose_lines[i]);
		stack_put_lines(out, reader, rows_get(rows, row, "stack").number,
				VERBOSE_STACK_LINES, terminal_width() ?: SIZE_MAX);
		text_put(out, "\n");
	}
	table_put_notes(out, rows, 0);
}

static enum form form_of(const struct rows *rows)
{
	for (size_t i = 0; i < rows->facts.count; i++)
		if (!rows->facts.items[i].column.key && !rows->facts.items[i].column.title)
			return (enum form)rows->facts.items[i].cell.number;
	return FORM_TABLE;
}

static void heap_print(const struct tracer_reader *reader, const struct rows *rows, struct buf *out)
{
	static const char *const brief_keys[] = { "Growing", "live_bytes",	 "allocs",
						  "bytes",   "mean_lifetime_ns", "Caller",
						  NULL };
	enum form form = form_of(rows);
	const struct table_style style = {
		.limit = SIZE_MAX,
		.width = terminal_width(),
		.brief = form == FORM_ONELINE,
		.keys = form == FORM_ONELINE ? brief_keys : NULL,
	};
	if (form == FORM_VERBOSE)
		verbose_put(out, reader, rows);
	else
		table_put_all(out, reader, rows, &style);
	uint64_t hidden = rows_get_fact(rows, "stacks").number - rows->count;
	if (hidden)
		buf_printf(out, "... %s more; --limit 0 shows all\n", human_count(hidden).text);
}

static const struct view heap_view = {
	.name = "heap",
	.summary = "allocations by stack, the likeliest leaks first",
	.options = heap_options,
	.examples = "  tracectl report heap --limit 5 --verbose\n"
		    "  tracectl report heap --sort allocs --oneline --wrapper 'sds*'\n",
	.kinds = BLOCK_KINDS,
	.source = "-e heap",
	.one_pass = true,
	.text_limit = 10,
	.run = heap_run,
	.print = heap_print,
};
REGISTER(views, heap_view);

static struct tracer_error *timeline_run(struct tracer_reader *reader, const json_t *options,
					 struct rows *rows)
{
	return heap_by_time(
		reader, MIN(option_number(options, "limit", 0) ?: TIMELINE_POINTS, TIMELINE_POINTS),
		rows);
}

static const struct view timeline_view = {
	.name = "heap",
	.by = "time",
	.summary = "live bytes over time, in as many steps as --limit says",
	.kinds = BLOCK_KINDS,
	.source = "-e heap",
	.run = timeline_run,
};
REGISTER(views, timeline_view);

static const struct summary_section heap_section = {
	.name = "heap",
	.title = "On the heap",
	.order = 70,
	.kinds = BLOCK_KINDS,
	.limit = 3,
	.keys = (const char *const[]){ "Growing", "live_bytes", "bytes", "Caller", NULL },
	.view = "heap",
	.run = heap_run,
};
REGISTER(summary_sections, heap_section);
