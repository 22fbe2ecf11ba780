/* Where, when and how a trace was recorded, and what is in it. */
#include "analysis/totals.h"
#include "text/safe.h"
#include "text/units.h"
#include "views/view.h"

static const struct column columns[] = {
	{ "name", "Fact", CELL_TEXT },
	{ "value", "Value", CELL_TEXT },
	{ 0 },
};

static void start_add(const struct tracer_reader *reader, struct rows *rows)
{
	const char *real_ns = tracer_reader_info(reader, "start_real_ns");
	time_t seconds = real_ns ? (time_t)(strtoull(real_ns, NULL, 10) / SEC) : 0;
	char text[sizeof("-2147483648-01-01 00:00:00 UTC")];
	struct tm parts;
	if (real_ns && gmtime_r(&seconds, &parts) &&
	    strftime(text, sizeof(text), "%F %T UTC", &parts))
		rows_add(rows, cell_text("started"), cell_text(text));
}

static void info_fill(const struct tracer_reader *reader, const struct totals *totals,
		      struct rows *rows)
{
	rows_init(rows, columns);
	const char *key;
	for (size_t i = 0; (key = tracer_reader_info_key(reader, i)); i++)
		rows_add(rows, cell_text(key), cell_text(tracer_reader_info(reader, key)));
	start_add(reader, rows);

	uint64_t start = tracer_reader_start_ns(reader), end = tracer_reader_end_ns(reader);
	rows_add(rows, cell_text("duration"), cell_text(human_duration(end - start).text));
	scoped(buf_deinit) struct buf name = { 0 };
	for (uint32_t kind = 0; kind < EVENT_KIND_LIMIT; kind++) {
		if (!totals->counts[kind])
			continue;
		name.size = 0;
		buf_printf(&name, "%s events", event_kinds[kind].name);
		rows_add(rows, cell_text(text_string(&name)),
			 cell_text(human_count(totals->counts[kind]).text));
	}
	if (totals->late)
		rows_add(rows, cell_text("late events"), cell_text(human_count(totals->late).text));
	for (const char *const *fact = (const char *const[]){ "command", "host", "kernel", NULL };
	     *fact; fact++)
		rows_fact(rows, *fact, NULL, CELL_TEXT,
			  cell_text(tracer_reader_info(reader, *fact)));
	rows_fact(rows, "start_ns", NULL, CELL_TIME, cell_number(start));
	rows_fact(rows, "end_ns", NULL, CELL_TIME, cell_number(end));
	rows_fact(rows, "late", NULL, CELL_COUNT, cell_number(totals->late));
}

static const struct view info_view = {
	.name = "info",
	.summary = "where, when and how the trace was recorded",
	.examples = "  tracectl report info -i old.trc\n",
	.kinds = ALL_KINDS,
	.one_pass = true,
	.of_totals = info_fill,
};
REGISTER(views, info_view);
