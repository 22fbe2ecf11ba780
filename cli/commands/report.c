/* tracectl report: finds the view, runs it, and prints its rows. */
#include "common/terminal.h"
#include "page/page.h"
#include "print/cell.h"
#include "print/json.h"
#include "print/table.h"
#include "text/safe.h"
#include "text/suggest.h"
#include "views/summary.h"
#include "views/view.h"

static const struct option_spec report_options[] = {
	{ "json", 0, OPTION_FLAG, .help = "print one JSON object" },
	{ "html", 0, OPTION_STRING, "FILE", "write one offline page with all the views" },
	{ "limit", 'n', OPTION_NUMBER, "N", "print at most N rows; 0 for all" },
	{ 0 },
};

static const struct option_spec by_option[] = {
	{ "by", 0, OPTION_STRING, "WHAT", "group the rows another way, as listed above" },
	{ 0 },
};

static const char examples[] =
	"  tracectl report                        where the time went, on one screen\n"
	"  tracectl report flat --comm 'worker*'  the hot functions of some threads\n"
	"  tracectl report syscalls --from -2s    the syscalls of the last two seconds\n"
	"  tracectl report --html report.html     flame graphs, a timeline and tables\n"
	"  tracectl report waits --help           a view's own options\n";

/* The tables of options that hold for the view with this name, or for any if it is NULL. */
static const struct option_spec **tables_create(const char *name)
{
	const struct option_spec *common[] = { input_options, report_options, filter_options };
	const struct option_spec **tables =
		calloc(2 * registry_size(views) + ARRAY_SIZE(common) + 1, sizeof(*tables));
	if (!tables)
		return NULL;
	size_t count = 0;
	registry_for_each(views, view)
		if (view->options && (!name || !strcmp(view->name, name)))
			tables[count++] = view->options;
	registry_for_each(views, view)
		if (view->by && (!name || !strcmp(view->name, name)))
			tables[count++] = by_option;
	memcpy(tables + count, common, sizeof(common));
	return tables;
}

static void about_put(struct buf *about, const struct view *chosen)
{
	if (chosen) {
		buf_printf(about, "Shows %s.", chosen->summary);
		registry_for_each(views, view)
			if (view->by && !strcmp(view->name, chosen->name))
				buf_printf(about, "\nWith --by %s, %s.", view->by, view->summary);
		return;
	}
	text_put(about, "Summarises a trace, or shows one view of it.\n\nViews:");
	registry_for_each(views, view)
		if (!view->by)
			buf_printf(about, "\n  %-10s %s", view->name, view->summary);
}

static json_t *report_parse(const struct view *view, int argc, char **argv, int *status)
{
	scoped_free const struct option_spec **tables = tables_create(view ? view->name : "");
	if (!tables) {
		*status = cli_fail(tracer_error_nomem());
		return NULL;
	}
	scoped(buf_deinit) struct buf about = { 0 };
	scoped(buf_deinit) struct buf command = { 0 };
	scoped(buf_deinit) struct buf synopsis = { 0 };
	about_put(&about, view);
	buf_printf(&command, "report%s%s", view ? " " : "", view ? view->name : "");
	if (!view || view->argument)
		buf_printf(&synopsis, "%s ", view ? view->argument : "[VIEW]");
	text_put(&synopsis, "[OPTION...]");
	struct usage usage = { text_string(&command), text_string(&synopsis), text_string(&about),
			       view && view->examples ? view->examples : examples, tables };
	return options_parse(&usage, argc, argv, NULL, status);
}

/* Gives NULL for the summary. */
static struct tracer_error *view_choose(int argc, char **argv, const struct view **ret)
{
	scoped_free const struct option_spec **tables = tables_create(NULL);
	if (!tables)
		return tracer_error_nomem();
	const char *name = options_first_argument(tables, argc, argv);
	if (!name || !strcmp(name, "summary") || (*ret = view_find(name, NULL)))
		return NULL;
	if (!access(name, F_OK))
		return tracer_error_create(-EINVAL, "no view '%s'; to read that file, use -i",
					   name);
	struct suggestion suggestion = { .typed = name };
	registry_for_each(views, view)
		suggestion_offer(&suggestion, view->name);
	return suggestion_error(&suggestion, "view");
}

static struct tracer_error *arguments_check(const struct view *view, json_t *options)
{
	json_t *arguments = json_object_get(options, "arguments");
	size_t wanted = view && view->argument ? 2 : 1;
	TRY(input_refuse_arguments(options, wanted));
	if (wanted == 2 && json_object_set(options, "argument", json_array_get(arguments, 1)))
		return tracer_error_create(-EINVAL, "%s needs a %s", view->name, view->argument);
	return NULL;
}

static bool view_declares_by(const struct view *view)
{
	for (const struct option_spec *spec = view->options; spec && spec->name; spec++)
		if (!strcmp(spec->name, "by"))
			return true;
	return false;
}

static struct tracer_error *view_delegate(const json_t *options, const struct view **view)
{
	const char *by = option_string(options, "by", NULL);
	*view = view_find((*view)->name, by);
	if (by && !(*view)->by && !view_declares_by(*view))
		return tracer_error_create(-EINVAL, "%s has no --by '%s'", (*view)->name, by);
	return NULL;
}

static size_t limit_option(const json_t *options, size_t absent)
{
	return option_number(options, "limit", absent) ?: SIZE_MAX;
}

static struct tracer_error *view_print_json(const struct view *view, struct input *input,
					    const struct rows *rows)
{
	scoped(buf_deinit) struct buf text = { 0 };
	text_put(&text, "{");
	json_put_string(&text, "view", view->name);
	json_put_health(&text, input);
	json_put_facts(&text, input->reader, rows);
	TRY(json_print_rows(&text, input->reader, rows, limit_option(input->options, 0)));
	text_put(&text, "}\n");
	return print_flush(&text, stdout);
}

static struct tracer_error *view_print_text(const struct view *view, struct input *input,
					    struct rows *rows)
{
	scoped(buf_deinit) struct buf text = { 0 };
	struct table_style style = { .limit = limit_option(input->options, view->text_limit),
				     .width = terminal_width() };
	if (view->print) {
		if (!view->prints_all_rows)
			rows->count = MIN(rows->count, style.limit);
		view->print(input->reader, rows, &text);
	} else {
		table_put_all(&text, input->reader, rows, &style);
	}
	pager_start();
	return print_flush(&text, stdout);
}

static struct tracer_error *view_report(const struct view *view, struct input *input)
{
	bool json = option_given(input->options, "json");
	scoped_rows rows = { .limit = limit_option(input->options, json ? 0 : view->text_limit) };
	TRY(view_run(view, input, &rows));
	progress_clear();
	if (!rows.count && !rows.notes.count && view->source)
		rows_note(&rows,
			  "Nothing to show: this needs a trace recorded with %s, and events "
			  "that pass the filters.",
			  view->source);
	if (json)
		return view_print_json(view, input, &rows);
	return view_print_text(view, input, &rows);
}

static struct tracer_error *report(const struct view *view, json_t *options)
{
	TRY(arguments_check(view, options));
	if (view)
		TRY(view_delegate(options, &view));
	scoped_input input = { 0 };
	const char *html = option_string(options, "html", NULL);
	if (html && option_given(options, "json"))
		return tracer_error_create(-EINVAL, "choose one of --html and --json");
	TRY(input_open(&input, options, NULL,
		       view && view->one_pass && !html ? INPUT_ONE_PASS : INPUT_REWINDS));
	if (html)
		TRY(page_write(&input, html));
	else
		TRY(view ? view_report(view, &input) : summary_report(&input));
	pager_wait();
	input_warn(&input);
	return NULL;
}

static int report_main(int argc, char **argv)
{
	const struct view *view = NULL;
	int status = cli_status("report", view_choose(argc, argv, &view));
	if (status)
		return status;
	scoped_json *options = report_parse(view, argc, argv, &status);
	return options ? cli_status("report", report(view, options)) : status;
}

static const struct command report_command = {
	"report", "say where the time went, or show one view of a trace", report_main
};
REGISTER(commands, report_command);
