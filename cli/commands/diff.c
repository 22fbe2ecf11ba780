/* tracectl diff: what changed between two traces. */
#include <math.h>

#include "common/outfile.h"
#include "common/terminal.h"
#include "diff/page.h"
#include "print/cell.h"
#include "print/json.h"
#include "print/table.h"
#include "text/safe.h"
#include "text/suggest.h"
#include "text/units.h"

#define TEXT_LIMIT 10

static const struct option_spec diff_options[] = {
	{ "json", 0, OPTION_FLAG, .help = "print one JSON object, with unchanged rows too" },
	{ "limit", 'n', OPTION_NUMBER, "N", "print at most N rows a section; 0 for all" },
	{ "per", 0, OPTION_STRING, "BASIS", "share (the default), second, or run for equal work" },
	{ "only", 0, OPTION_LIST, "LIST", "compare only these: cpu, waits, syscalls, heap" },
	{ "event", 'e', OPTION_STRING, "NAME", "the sampled event, if there are several" },
	{ "flamegraph", 0, OPTION_STRING, "FILE", "also draw a differential flame graph" },
	{ "html", 0, OPTION_STRING, "FILE", "also write an offline page of the changes" },
	{ "fail-above", 0, OPTION_STRING, "PERCENT", "exit with 1 if a real increase is larger" },
	{ 0 },
};

static const struct usage usage = {
	"diff",
	"OLD NEW [OPTION...]",
	"Compares two traces: CPU by function, waits and heap by place, syscalls by name.\n"
	"A change is given as a percentage of the old trace's total for its section.",
	"  tracectl diff trace.trc.old trace.trc\n"
	"  tracectl diff old.trc new.trc --flamegraph change.svg\n"
	"  tracectl diff old.trc new.trc --per run --only cpu --fail-above 5\n",
	(const struct option_spec *const[]){ diff_options, filter_options, NULL },
};

struct diff_report {
	struct diff diff;
	const json_t *options;
	unsigned left_out; /* A bit for each section. */
	struct rows sections[DIFF_SECTION_COUNT];
};

static void diff_report_deinit(struct diff_report *report)
{
	for (enum side side = 0; side < SIDE_COUNT; side++)
		input_close(&report->diff.inputs[side]);
	for (size_t i = 0; i < DIFF_SECTION_COUNT; i++)
		rows_deinit(&report->sections[i]);
}

static struct tracer_error *diff_report_open(struct diff_report *report)
{
	static const char *const bases[] = { "share", "second", "run", NULL };
	size_t choice = 0;
	TRY(choice_find("--per", option_string(report->options, "per", bases[0]), bases, &choice));
	report->diff.basis = (enum basis)choice;
	const json_t *only = json_object_get(report->options, "only");
	report->left_out = only ? ~0U : 0;
	for (size_t i = 0; i < json_array_size(only); i++) {
		TRY(choice_find("--only", json_string_value(json_array_get(only, i)),
				diff_section_names, &choice));
		report->left_out &= ~(1U << choice);
	}
	const json_t *paths = json_object_get(report->options, "arguments");
	if (json_array_size(paths) != SIDE_COUNT)
		return tracer_error_create(-EINVAL, "name two traces, the old one first");
	for (enum side side = 0; side < SIDE_COUNT; side++)
		TRY(input_open(&report->diff.inputs[side], report->options,
			       json_string_value(json_array_get(paths, side)), INPUT_REWINDS));
	return diff_survey(&report->diff);
}

static struct tracer_error *diff_report_compare(struct diff_report *report)
{
	size_t rows = 0;
	for (size_t i = 0; i < DIFF_SECTION_COUNT; i++) {
		if (!(report->left_out & 1U << i))
			TRY(diff_section_rows(&report->diff, i, &report->sections[i]));
		rows += report->sections[i].count;
	}
	if (!rows)
		return tracer_error_create(
			-ENODATA,
			"the traces have nothing to compare; record both with the same -e");
	const char *html = option_string(report->options, "html", NULL);
	if (html)
		TRY(diff_page_write(&report->diff, report->sections, html));
	const char *path = option_string(report->options, "flamegraph", NULL);
	if (!path)
		return NULL;
	scoped_outfile(out);
	TRY(outfile_open(&out, path));
	TRY(diff_flame_print(&report->diff, out.stream));
	return outfile_commit(&out);
}

static void diff_put_json(struct buf *out, struct diff_report *report)
{
	struct input *inputs = report->diff.inputs;
	struct tracer_reader *old = inputs[SIDE_OLD].reader, *new = inputs[SIDE_NEW].reader;
	text_put(out, "{");
	json_put_string(out, "view", "diff");
	json_put_cell(out, NULL, "complete", CELL_FLAG,
		      cell_number(!tracer_reader_warning(old) && !tracer_reader_warning(new)));
	json_put_number(out, "lost", tracer_reader_lost(old) + tracer_reader_lost(new));
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		json_put_open(out, side == SIDE_OLD ? "old" : "new", "{");
		json_put_health(out, &inputs[side]);
		json_put_number(out, "duration_ns", rounded(report->diff.seconds[side] * SEC));
		text_put(out, "}");
	}
	json_put_open(out, "rows", "[");
	size_t limit = option_number(report->options, "limit", 0) ?: SIZE_MAX;
	for (struct rows *rows = report->sections; rows < report->sections + DIFF_SECTION_COUNT;
	     rows++) {
		for (size_t row = 0; row < MIN(rows->count, limit); row++) {
			json_put_open(out, NULL, "\n{");
			json_put_row(out, NULL, rows, row);
			text_put(out, "}");
		}
	}
	text_put(out, "]");
	json_put_open(out, "notes", "[");
	for (size_t i = 0; i < DIFF_SECTION_COUNT; i++)
		vec_for_each(&report->sections[i].notes, note)
			json_put_string(out, NULL, *note);
	text_put(out, "]}\n");
}

static void section_put_text(struct buf *out, const struct rows *rows, size_t limit)
{
	size_t real = 0;
	while (real < rows->count && rows_get(rows, real, "significant").number)
		real++;
	buf_printf(out, "\n%s", terminal_style(stdout, STYLE_BOLD));
	table_put_notes(out, rows, 0);
	text_put(out, terminal_style(stdout, STYLE_PLAIN));
	table_put(out, NULL, rows,
		  &(struct table_style){ MIN(real, limit), terminal_width(), 2, true });
	if (real > limit)
		buf_printf(out, "  ... %s more changes; --limit 0 shows all\n",
			   human_count(real - limit).text);
	if (rows->count > real)
		buf_printf(out, "  %s%s within noise\n", real ? "" : "No real change: all ",
			   human_count(rows->count - real).text);
}

static void diff_put_text(struct buf *out, const struct diff_report *report)
{
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		text_put(out, side == SIDE_OLD ? "Before: " : "After:  ");
		text_put_terminal(out, bytes_of_string(report->diff.inputs[side].name));
		buf_printf(out, ", %s\n",
			   human_duration(rounded(report->diff.seconds[side] * SEC)).text);
	}
	for (size_t i = 0; i < DIFF_SECTION_COUNT; i++)
		if (report->sections[i].notes.count)
			section_put_text(out, &report->sections[i],
					 option_number(report->options, "limit", TEXT_LIMIT)
						 ?: SIZE_MAX);
}

/* The first row of a section is its largest real increase, if it has any. */
static struct tracer_error *threshold_check(const struct diff_report *report, double threshold)
{
	for (size_t i = 0; i < DIFF_SECTION_COUNT; i++) {
		const struct rows *rows = &report->sections[i];
		if (!rows->count || !rows_get(rows, 0, "significant").number)
			continue;
		double percent = rows_get(rows, 0, "change_percent").real;
		if (percent > threshold)
			return tracer_error_create(-ERANGE,
						   "%s: %.200s grew by %.1f%% of the old total, "
						   "above the limit of %g%%",
						   diff_section_names[i],
						   rows_get(rows, 0, "name").text, percent,
						   threshold);
	}
	return NULL;
}

static struct tracer_error *diff_with(const json_t *options)
{
	double threshold = INFINITY;
	TRY(option_percent(options, "fail_above", &threshold));
	scoped(diff_report_deinit) struct diff_report report = { .options = options };
	TRY(diff_report_open(&report));
	TRY(diff_report_compare(&report));

	scoped(buf_deinit) struct buf text = { 0 };
	if (option_given(options, "json"))
		diff_put_json(&text, &report);
	else
		diff_put_text(&text, &report);
	progress_clear();
	if (!option_given(options, "json"))
		pager_start();
	struct tracer_error *unprinted = print_flush(&text, stdout);
	pager_wait();
	for (enum side side = 0; side < SIDE_COUNT; side++)
		input_warn(&report.diff.inputs[side]);
	/* A closed pipe is no failure, and must not turn the verdict into a pass. */
	struct tracer_error *verdict = threshold_check(&report, threshold);
	if (!verdict)
		return unprinted;
	tracer_error_destroy(unprinted);
	return verdict;
}

static int diff_main(int argc, char **argv)
{
	int status;
	scoped_json *options = options_parse(&usage, argc, argv, NULL, &status);
	return options ? cli_status("diff", diff_with(options)) : status;
}

static const struct command diff_command = { "diff", "say what changed between two traces",
					     diff_main };
REGISTER(commands, diff_command);
