#include "views/summary.h"

#include <math.h>

#include "common/terminal.h"
#include "print/cell.h"
#include "print/json.h"
#include "print/table.h"
#include "text/safe.h"
#include "text/units.h"
#include "views/findings.h"
#include "views/passes.h"
#include "views/subject.h"

#define DEFAULT_WIDTH 100
#define INDENT 2
#define GLIMPSE_EVENTS 20000
/* A shortfall of samples is told of from this size, share, and number of standard errors. */
#define LEAST_UNSAMPLED_NS (100 * MSEC)
#define UNSAMPLED_FRACTION 10
#define UNSAMPLED_ERRORS 4

void summary_deinit(struct summary *summary)
{
	vec_for_each(&summary->parts, part)
		rows_deinit(&part->rows);
	vec_deinit(&summary->parts);
	vec_for_each(&summary->empty_parts, part)
		rows_deinit(&part->rows);
	vec_deinit(&summary->empty_parts);
	rows_deinit(&summary->findings);
	rows_deinit(&summary->story);
	totals_deinit(&summary->totals);
}

static int part_compare(const void *left, const void *right)
{
	const struct summary_part *a = left, *b = right;
	return a->section->order - b->section->order;
}

static size_t section_limit(const struct summary_section *section, const json_t *options)
{
	return option_number(options, "limit", section->limit) ?: SIZE_MAX;
}

/* Some of the kinds that the totals will find. */
static struct tracer_error *kinds_glimpse(struct input *input, kind_set *ret)
{
	TRY(input_restart(input));
	reader_keep_only(input->reader, 0);
	for (size_t i = 0; i < GLIMPSE_EVENTS; i++) {
		const struct tracer_event *event;
		TRY(reader_next_until(input->reader, reader_limit_ns(input->reader), &event));
		if (!event)
			break;
		if (reader_selects_event(input->reader, event))
			*ret |= KIND_BIT(event->kind);
	}
	return NULL;
}

struct reading {
	struct input *input;
	struct summary *summary;
	struct buf subject;
};

static void reading_deinit(struct reading *reading)
{
	buf_deinit(&reading->subject);
}

/* The findings' rules depend on which kinds there are, so the totals come first. */
static struct tracer_error *opening_read(void *arg)
{
	struct reading *reading = arg;
	struct summary *summary = reading->summary;
	TRY(subject_read(reading->input, &summary->totals, &reading->subject));
	return findings_of_input(reading->input, summary->totals.kinds, &summary->findings);
}

/* Reads the sections for these kinds that have not been read, beside own_work. */
static struct tracer_error *parts_read(struct reading *reading, kind_set kinds,
				       own_work_fn *own_work)
{
	struct summary *summary = reading->summary;
	scoped_vec pass_list passes = { 0 };
	/* The passes point into it. */
	if (!vec_reserve(&summary->parts, registry_size(summary_sections)))
		return tracer_error_nomem();
	registry_for_each(summary_sections, section) {
		if ((section->kinds != ALL_KINDS && !(section->kinds & kinds)) ||
		    summary_rows_of(summary, section->run))
			continue;
		size_t limit = section_limit(section, reading->input->options);
		struct summary_part *part = &summary->parts.items[summary->parts.count++];
		*part = (struct summary_part){ section,
					       { .limit = MAX(limit, summary->least_rows) } };
		if (!vec_push(&passes, (struct pass){ section->run, &part->rows }))
			return tracer_error_nomem();
	}
	return passes_run(reading->input, &passes, own_work, reading);
}

static struct tracer_error *empty_parts_set_aside(struct summary *summary)
{
	if (!vec_reserve(&summary->empty_parts, summary->parts.count))
		return tracer_error_nomem();
	size_t kept = 0;
	vec_for_each(&summary->parts, part) {
		if (part->rows.count || (part->rows.notes.count && !part->section->needs_rows))
			summary->parts.items[kept++] = *part;
		else
			summary->empty_parts.items[summary->empty_parts.count++] = *part;
	}
	summary->parts.count = kept;
	return NULL;
}

const struct rows *summary_rows_of(const struct summary *summary, view_fn *run)
{
	vec_for_each(&summary->parts, part)
		if (part->section->run == run)
			return &part->rows;
	vec_for_each(&summary->empty_parts, part)
		if (part->section->run == run)
			return &part->rows;
	return NULL;
}

static const struct summary_part *part_find(const struct summary *summary, const char *view)
{
	vec_for_each(&summary->parts, part)
		if (part->section->view && !strcmp(part->section->view, view))
			return part;
	return NULL;
}

static void story_open(struct summary *summary, const char *subject)
{
	const struct totals *totals = &summary->totals;
	struct rows *story = &summary->story;
	rows_note(story, "%s: %s, %s thread%s in %s process%s", subject,
		  human_duration(totals->duration_ns).text, human_count(totals->threads).text,
		  plural(totals->threads, "s"), human_count(totals->processes).text,
		  plural(totals->processes, "es"));
	rows_fact(story, "duration_ns", NULL, CELL_DURATION, cell_number(totals->duration_ns));
	rows_fact(story, "threads", NULL, CELL_COUNT, cell_number(totals->threads));
	rows_fact(story, "processes", NULL, CELL_COUNT, cell_number(totals->processes));
}

static void story_tell_times(struct summary *summary)
{
	const struct summary_part *threads = part_find(summary, "sched");
	struct rows *story = &summary->story;
	if (!threads) {
		if (summary->totals.usage_threads)
			rows_note(story,
				  "CPU time %s; record with -e +sched to see the time off the CPU",
				  human_duration(summary->totals.usage.cpu_ns).text);
		return;
	}
	uint64_t running = rows_get_fact(&threads->rows, "running_ns").number;
	uint64_t runnable = rows_get_fact(&threads->rows, "runnable_ns").number;
	uint64_t blocked = rows_get_fact(&threads->rows, "blocked_ns").number;
	/* A pool of idle threads would make any program look blocked. */
	uint64_t sleepers =
		running + runnable ? rows_get_fact(&threads->rows, "sleepers").number : 0;
	blocked -= sleepers ? rows_get_fact(&threads->rows, "sleepers_blocked_ns").number : 0;
	uint64_t all = running + runnable + blocked;
	rows_note(story,
		  "Thread time: %s running (%.0f%%), %s waiting for a CPU (%.0f%%), %s blocked "
		  "(%.0f%%)",
		  human_duration(running).text, percent_of(running, all),
		  human_duration(runnable).text, percent_of(runnable, all),
		  human_duration(blocked).text, percent_of(blocked, all));
	if (sleepers)
		rows_note(story, "That leaves out %s thread%s that slept throughout",
			  human_count(sleepers).text, plural(sleepers, "s"));
	vec_for_each(&threads->rows.facts, fact)
		rows_fact(story, fact->column.key, NULL, fact->column.type, fact->cell);
}

/* The kernel counts no tick that it skips, but the switches say how many there should be. */
static void story_tell_unsampled(struct summary *summary)
{
	const struct summary_part *flat = part_find(summary, "flat");
	uint64_t running = rows_get_fact(&summary->story, "running_ns").number;
	uint64_t sampled = flat ? rows_get_fact(&flat->rows, "cpu_ns").number : 0;
	if (!sampled || running < sampled)
		return;
	double period = (double)sampled / (double)rows_get_fact(&flat->rows, "samples").number;
	uint64_t missing = running - sampled;
	if (missing < MAX(LEAST_UNSAMPLED_NS, running / UNSAMPLED_FRACTION) ||
	    (double)missing < UNSAMPLED_ERRORS * sqrt((double)running * period))
		return;
	rows_fact(&summary->story, "unsampled_ns", NULL, CELL_DURATION, cell_number(missing));
	rows_note(&summary->story,
		  "Samples miss %s of the running time (%.0f%%): timer ticks were skipped or lost",
		  human_duration(missing).text, percent_of(missing, running));
}

static void count_put(struct buf *out, uint64_t count, const char *noun, const char *ending)
{
	if (count)
		buf_printf(out, "%s %s%s, ", human_count(count).text, noun, plural(count, ending));
}

static void story_tell_counts(struct summary *summary, uint64_t lost)
{
	const struct totals *totals = &summary->totals;
	scoped(buf_deinit) struct buf text = { 0 };
	count_put(&text, totals->counts[EVENT_sample], "sample", "s");
	count_put(&text, totals->counts[EVENT_syscall], "syscall", "s");
	count_put(&text, totals->counts[EVENT_switch_out], "switch", "es");
	count_put(&text, totals->counts[EVENT_fault], "page fault", "s");
	count_put(&text, totals->major_faults, "of them major", "");
	count_put(&text, totals->counts[EVENT_tracepoint], "tracepoint", "s");
	count_put(&text, totals->late, "late event", "s");
	if (lost)
		buf_printf(&text, "%s event%s LOST", human_count(lost).text, plural(lost, "s"));
	else
		text_put(&text, "nothing lost");
	rows_note(&summary->story, "Events: %s", text_string(&text));
	rows_fact(&summary->story, "samples", NULL, CELL_COUNT,
		  cell_number(totals->counts[EVENT_sample]));
	rows_fact(&summary->story, "faults", NULL, CELL_COUNT,
		  cell_number(totals->counts[EVENT_fault]));
}

/* Idle helper threads would drown the sums, so the busiest thread decides. */
static const char *next_view(const struct summary *summary, const char **reason)
{
	/* They were asked for, and no part of the summary has them. */
	*reason = "see the hits of each tracepoint and static probe";
	if (summary->totals.counts[EVENT_tracepoint])
		return "stat";
	const struct summary_part *threads = part_find(summary, "sched");
	if (threads) {
		uint64_t running = rows_get(&threads->rows, 0, "running_ns").number;
		uint64_t runnable = rows_get(&threads->rows, 0, "runnable_ns").number;
		uint64_t blocked = rows_get(&threads->rows, 0, "blocked_ns").number;
		*reason = "the busiest thread mostly waited for a CPU";
		if (runnable > running && runnable > blocked)
			return "sched";
		*reason = "even the busiest thread was mostly blocked";
		if (blocked > running)
			return part_find(summary, "waits") ? "waits" : "sched";
	}
	*reason = "see which callers the CPU time belongs to";
	if (part_find(summary, "flat"))
		return "tree";
	*reason = "see the rest";
	vec_for_each(&summary->parts, part)
		if (part->section->view && part != threads)
			return part->section->view;
	*reason = "see what the trace holds";
	return "info";
}

struct tracer_error *summary_read(struct input *input, struct summary *summary)
{
	scoped(reading_deinit) struct reading reading = { input, summary };
	/* Most sections are called for by the first events, and need not wait for the totals. */
	kind_set early_kinds = 0;
	TRY(kinds_glimpse(input, &early_kinds));
	TRY(parts_read(&reading, early_kinds, opening_read));
	TRY(parts_read(&reading, summary->totals.kinds, NULL));
	TRY(empty_parts_set_aside(summary));
	story_open(summary, text_string(&reading.subject));
	vec_sort(&summary->parts, part_compare);
	story_tell_times(summary);
	story_tell_unsampled(summary);
	story_tell_counts(summary, tracer_reader_lost(input->reader));
	vec_for_each(&summary->findings.notes, note)
		rows_note(&summary->story, "%s", *note);

	const char *reason;
	scoped(buf_deinit) struct buf text = { 0 };
	buf_printf(&text, "tracectl report %s", next_view(summary, &reason));
	selection_put(&text, input->options);
	rows_fact(&summary->story, "next", NULL, CELL_TEXT, cell_text(text_string(&text)));
	rows_fact(&summary->story, "next_reason", NULL, CELL_TEXT, cell_text(reason));
	return rows_error(&summary->story);
}

static size_t part_limit(const struct summary_part *part, const json_t *options)
{
	return MIN(section_limit(part->section, options), part->rows.count);
}

static void summary_put_json(struct buf *out, const struct summary *summary, struct input *input)
{
	text_put(out, "{");
	json_put_string(out, "view", "summary");
	findings_put_json(out, input->reader, &summary->findings);
	json_put_health(out, input);
	json_put_facts(out, input->reader, &summary->story);
	json_put_open(out, "rows", "[");
	vec_for_each(&summary->parts, part) {
		for (size_t row = 0; row < part_limit(part, input->options); row++) {
			json_put_open(out, NULL, "\n{");
			json_put_string(out, "section", part->section->name);
			json_put_row(out, input->reader, &part->rows, row);
			text_put(out, "}");
		}
	}
	text_put(out, "]");
	json_put_open(out, "notes", "[");
	vec_for_each(&summary->findings.notes, note)
		json_put_string(out, NULL, *note);
	vec_for_each(&summary->parts, part)
		vec_for_each(&part->rows.notes, note)
			json_put_string(out, NULL, *note);
	text_put(out, "]}\n");
}

static void summary_put_text(struct buf *out, const struct summary *summary, struct input *input)
{
	const char *bold = terminal_style(stdout, STYLE_BOLD),
		   *dim = terminal_style(stdout, STYLE_DIM);
	const char *plain = terminal_style(stdout, STYLE_PLAIN);
	findings_put_text(out, &summary->findings, terminal_width() ?: DEFAULT_WIDTH);
	text_put(out, "\n");
	table_put_notes(out, &summary->story, 0);
	vec_for_each(&summary->parts, part) {
		buf_printf(out, "\n%s%s%s", bold, part->section->title, plain);
		if (part->section->view)
			buf_printf(out, "  %s(report %s)%s", dim, part->section->view, plain);
		text_put(out, "\n");
		struct table_style style = { part_limit(part, input->options),
					     terminal_width() ?: DEFAULT_WIDTH, INDENT, true,
					     part->section->keys };
		table_put(out, input->reader, &part->rows, &style);
		table_put_notes(out, &part->rows, INDENT);
	}
	buf_printf(out, "\nNext: %s", bold);
	text_put_terminal(out, bytes_of_string(rows_get_fact(&summary->story, "next").text));
	buf_printf(out, "%s  (%s)\n", plain, rows_get_fact(&summary->story, "next_reason").text);
}

struct tracer_error *summary_report(struct input *input)
{
	scoped_summary summary = { 0 };
	TRY(summary_read(input, &summary));
	progress_clear();
	scoped(buf_deinit) struct buf text = { 0 };
	if (option_given(input->options, "json"))
		summary_put_json(&text, &summary, input);
	else
		summary_put_text(&text, &summary, input);
	return print_flush(&text, stdout);
}
