#include "diff/sections.h"

#include <math.h>

#include "analysis/cpu/samples.h"
#include "analysis/totals.h"
#include "print/brief.h"
#include "print/cell.h"
#include "text/safe.h"
#include "views/view.h"

/* Long waits are measured, not sampled: each millisecond of them counts as an observation. */
#define WAIT_PER_OBSERVATION MSEC
/* Large blocks are always recorded, small ones about once in this many bytes at worst. */
#define BYTES_PER_OBSERVATION (512 * KIB)

const char *const diff_section_names[] = { "cpu", "waits", "syscalls", "heap", NULL };

static const struct section {
	const char *title, *view;
	const char *source; /* With it, no events is a total of 0. No samples have no shares. */
	const char *name_key, *value_key, *count_key;
	enum cell_type type;
	uint64_t most_per_observation; /* Or 0. */
	double least_base;
} sections[DIFF_SECTION_COUNT] = {
	{ "CPU", "flat", NULL, "function", "self_weight", "self", CELL_COUNT },
	{ "Blocked time", "waits", "sched", "stack", "total_ns", "count", CELL_DURATION,
	  WAIT_PER_OBSERVATION, SEC },
	{ "System calls", "syscalls", "syscalls", "name", "calls", "calls", CELL_COUNT },
	{ "Heap allocated", "heap", "heap", "stack", "bytes", "allocs", CELL_BYTES,
	  BYTES_PER_OBSERVATION },
};

static const struct column columns[] = {
	{ "section", NULL, CELL_TEXT },
	{ NULL, "Change", CELL_TEXT },
	{ NULL, "Old", CELL_TEXT },
	{ NULL, "New", CELL_TEXT },
	{ "name", "Name", CELL_FUNCTION },
	{ "old", NULL, CELL_REAL },
	{ "new", NULL, CELL_REAL },
	{ "per", NULL, CELL_TEXT },
	{ "old_total", NULL, CELL_COUNT },
	{ "new_total", NULL, CELL_COUNT },
	{ "change_percent", NULL, CELL_REAL },
	{ "z", NULL, CELL_REAL },
	{ "significant", NULL, CELL_FLAG },
	{ 0 },
};

struct tracer_error *diff_survey(struct diff *diff)
{
	diff->whole_runs = true;
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		struct input *input = &diff->inputs[side];
		scoped_totals totals = { 0 };
		TRY(input_restart(input));
		TRY(totals_read(input->reader, &totals));
		diff->kinds[side] = totals.kinds;
		diff->seconds[side] = (double)totals.duration_ns / SEC;
		diff->whole_runs &=
			totals.counts[EVENT_exec] && totals.counts[EVENT_exit] >= totals.threads;
	}
	return NULL;
}

static struct tracer_error *side_add(const struct section *section,
				     const struct tracer_reader *reader, const struct rows *rows,
				     enum side side, struct comparison *comparison)
{
	scoped(buf_deinit) struct buf place = { 0 };
	for (size_t row = 0; row < rows->count; row++) {
		struct amount amount = { (double)rows_get(rows, row, section->value_key).number,
					 (double)rows_get(rows, row, section->count_key).number };
		if (section->most_per_observation)
			amount.observations =
				fmax(amount.observations,
				     amount.value / (double)section->most_per_observation);
		struct cell name = rows_get(rows, row, section->name_key);
		if (!strcmp(section->name_key, "stack")) {
			place.size = 0;
			brief_put_names(&place, reader, (uint32_t)name.number);
			name = cell_text(place.size ? text_string(&place) : "[unknown]");
		}
		struct cell object = rows_get(rows, row, "object");
		if (!object.null && *object.text == '/' && !strcmp(name.text, "[unknown]")) {
			place.size = 0;
			buf_printf(&place, "[unknown in %s]",
				   reader_object_name(reader, object.text));
			name = cell_text(text_string(&place));
		}
		if (amount.value > 0)
			TRY(comparison_add(comparison, side, name.text, amount));
	}
	return NULL;
}

static const char *figure_text(struct buf *text, enum basis basis, enum cell_type type,
			       double figure)
{
	text->size = 0;
	if (basis == BASIS_SHARE)
		buf_printf(text, "%.1f%%", figure);
	else
		cell_put_text(text, NULL, type, cell_number(rounded(figure)), SIZE_MAX);
	text_put(text, basis == BASIS_SECOND ? "/s" : "");
	return text_string(text);
}

static void item_add_row(const struct comparison *comparison, uint32_t index, size_t section,
			 enum cell_type type, struct rows *rows)
{
	static const char *const bases[] = { "share", "second", "run" };
	const struct compared *item = &comparison->items.items[index];
	struct change change = comparison_judge(comparison, item);
	scoped(buf_deinit) struct buf old_text = { 0 };
	scoped(buf_deinit) struct buf new_text = { 0 };
	scoped(buf_deinit) struct buf change_text = { 0 };
	buf_printf(&change_text, "%+.1f%%%s", change.percent, change.significant ? "" : " (noise)");
	rows_add(rows, cell_text(diff_section_names[section]), cell_text(text_string(&change_text)),
		 cell_text(figure_text(&old_text, comparison->basis, type,
				       change.normalised[SIDE_OLD])),
		 cell_text(figure_text(&new_text, comparison->basis, type,
				       change.normalised[SIDE_NEW])),
		 cell_text((const char *)intern_get(&comparison->names, index + 1).data),
		 cell_real(change.normalised[SIDE_OLD]), cell_real(change.normalised[SIDE_NEW]),
		 cell_text(bases[comparison->basis]),
		 cell_number(rounded(item->sides[SIDE_OLD].value)),
		 cell_number(rounded(item->sides[SIDE_NEW].value)), cell_real(change.percent),
		 cell_real(change.z), cell_number(change.significant));
}

/* Weights of different events have no common unit, and so become samples of the mean weight. */
static void weights_to_samples(struct comparison *comparison, enum side side)
{
	struct amount *total = &comparison->totals[side];
	vec_for_each(&comparison->items, item)
		item->sides[side].value *= total->observations / fmax(total->value, 1);
	total->value = total->observations;
}

static struct tracer_error *section_compare(struct diff *diff, const struct section *section,
					    const struct view *view, struct comparison *comparison,
					    enum cell_type *type)
{
	scoped_rows old = { 0 };
	scoped_rows new = { 0 };
	TRY(view_run(view, &diff->inputs[SIDE_OLD], &old));
	TRY(side_add(section, diff->inputs[SIDE_OLD].reader, &old, SIDE_OLD, comparison));
	TRY(view_run(view, &diff->inputs[SIDE_NEW], &new));
	TRY(side_add(section, diff->inputs[SIDE_NEW].reader, &new, SIDE_NEW, comparison));
	const char *old_event = rows_get_fact(&old, "event").text;
	const char *new_event = rows_get_fact(&new, "event").text;
	if (rows_get_fact(&old, "cpu_ns").number && rows_get_fact(&new, "cpu_ns").number) {
		*type = CELL_DURATION;
	} else if (old_event && new_event && strcmp(old_event, new_event) != 0) {
		weights_to_samples(comparison, SIDE_OLD);
		weights_to_samples(comparison, SIDE_NEW);
	}
	return NULL;
}

struct tracer_error *diff_section_rows(struct diff *diff, size_t index, struct rows *rows)
{
	const struct section *section = &sections[index];
	const struct view *view = view_find(section->view, section->name_key);
	rows_init(rows, columns);
	bool in_old = view && (diff->kinds[SIDE_OLD] & view->kinds);
	bool in_new = view && (diff->kinds[SIDE_NEW] & view->kinds);
	if (!in_old && !in_new)
		return NULL;
	const struct tracer_reader *without = diff->inputs[in_old ? SIDE_NEW : SIDE_OLD].reader;
	if (in_old != in_new &&
	    !(section->source && source_was_recorded(without, section->source))) {
		rows_note(rows, "%s: not compared, since only the %s trace has such events",
			  section->title, in_old ? "old" : "new");
		return rows_error(rows);
	}

	scoped(comparison_deinit) struct comparison comparison = {
		.basis = diff->basis == BASIS_SHARE && index ? BASIS_SECOND : diff->basis,
		.seconds = { diff->seconds[SIDE_OLD], diff->seconds[SIDE_NEW] },
		.whole_runs = diff->whole_runs,
		.least_base = section->least_base,
	};
	enum cell_type type = section->type;
	TRY(section_compare(diff, section, view, &comparison, &type));
	for (uint32_t i = 0; i < comparison.items.count; i++)
		item_add_row(&comparison, i, index, type, rows);
	rows_sort(rows, "name");
	rows_sort(rows, "change_percent");
	rows_sort(rows, "significant");

	scoped(buf_deinit) struct buf old_text = { 0 };
	scoped(buf_deinit) struct buf new_text = { 0 };
	rows_note(rows, "%s: %s before, %s after", section->title,
		  figure_text(&old_text, BASIS_RUN, type, comparison.totals[SIDE_OLD].value),
		  figure_text(&new_text, BASIS_RUN, type, comparison.totals[SIDE_NEW].value));
	return rows_error(rows);
}
