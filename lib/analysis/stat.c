/* Counter totals and their ratios. */
#include "analysis/cpu/samples.h"
#include "analysis/totals.h"
#include "text/units.h"

static const struct column columns[] = {
	{ "name", "Counter", CELL_TEXT },      { "value", NULL, CELL_COUNT },
	{ NULL, "Value", CELL_TEXT },	       { "unit", NULL, CELL_TEXT },
	{ "ratio", "Ratio", CELL_REAL },       { "ratio_of", "", CELL_TEXT },
	{ "source", "Counted by", CELL_TEXT }, { 0 },
};

/* A counter is set against the first of its rows whose base was counted too, else against time. */
static const struct ratio {
	const char *name, *base;
	double scale;
	const char *meaning;
} ratios[] = {
	{ "cpu-time", "duration", 1, "CPUs in use" },
	{ "cpu-clock", "duration", 1, "CPUs in use" },
	{ "task-clock", "duration", 1, "CPUs in use" },
	{ "user-time", "cpu-time", 100, "% of CPU time" },
	{ "system-time", "cpu-time", 100, "% of CPU time" },
	{ "major-faults", "page-faults", 100, "% of faults" },
	{ "involuntary-switches", "context-switches", 100, "% of switches" },
	{ "syscall-errors", "syscalls", 100, "% of syscalls" },
	{ "cycles", "cpu-time", 1, "GHz" },
	{ "instructions", "cycles", 1, "a cycle" },
	{ "branches", "instructions", 100, "% of instructions" },
	{ "branch-misses", "branches", 100, "% of branches" },
	{ "branch-misses", "instructions", 1000, "in 1,000 instructions" },
	{ "cache-misses", "cache-references", 100, "% of references" },
	{ "cache-misses", "instructions", 1000, "in 1,000 instructions" },
	{ "stalled-cycles-frontend", "cycles", 100, "% of cycles" },
	{ "stalled-cycles-backend", "cycles", 100, "% of cycles" },
	{ "L1-dcache-load-misses", "L1-dcache-loads", 100, "% of loads" },
	{ "LLC-load-misses", "LLC-loads", 100, "% of loads" },
	{ "dTLB-load-misses", "dTLB-loads", 100, "% of loads" },
};

static void counter_row(struct rows *rows, const char *name, uint64_t value, bool is_time,
			const char *source)
{
	rows_add(rows, cell_text(name), cell_number(value),
		 cell_text(is_time ? human_duration(value).text : human_count(value).text),
		 cell_text(is_time ? "ns" : NULL), cell_null(), cell_null(), cell_text(source));
}

static void usage_rows(struct rows *rows, const struct event_usage *usage)
{
	counter_row(rows, "cpu-time", usage->cpu_ns, true, "kernel");
	/* The kernel splits by ticks; like getrusage(), share the exact time in that ratio. */
	double user_share = percent_of(usage->user_ns, usage->user_ns + usage->system_ns) / 100;
	uint64_t user_ns =
		usage->system_ns ? rounded((double)usage->cpu_ns * user_share) : usage->cpu_ns;
	counter_row(rows, "user-time", user_ns, true, "kernel");
	counter_row(rows, "system-time", usage->cpu_ns - user_ns, true, "kernel");
	counter_row(rows, "page-faults", usage->minor_faults + usage->major_faults, false,
		    "kernel");
	counter_row(rows, "major-faults", usage->major_faults, false, "kernel");
	counter_row(rows, "context-switches",
		    usage->voluntary_switches + usage->involuntary_switches, false, "kernel");
	counter_row(rows, "involuntary-switches", usage->involuntary_switches, false, "kernel");
}

static void event_rows(struct rows *rows, const struct totals *totals)
{
	if (!totals->usage_threads && totals->counts[EVENT_fault]) {
		counter_row(rows, "page-faults", totals->counts[EVENT_fault], false, "events");
		counter_row(rows, "major-faults", totals->major_faults, false, "events");
	}
	if (!totals->usage_threads && totals->counts[EVENT_switch_out])
		counter_row(rows, "context-switches", totals->counts[EVENT_switch_out], false,
			    "events");
	if (totals->counts[EVENT_syscall]) {
		counter_row(rows, "syscalls", totals->counts[EVENT_syscall], false, "events");
		counter_row(rows, "syscall-errors", totals->syscall_errors, false, "events");
	}
}

/* With more counters than the hardware has, the kernel gives each a share of the time. */
static void named_counter_row(struct rows *rows, const char *name,
			      const struct counter_total *counter)
{
	bool is_time = sample_event_is_clock(name);
	if (counter->running_ns >= counter->enabled_ns) {
		counter_row(rows, name, counter->value, is_time,
			    counter->sampled ? "samples" : "events");
		return;
	}
	double share = (double)counter->running_ns / (double)counter->enabled_ns;
	counter_row(rows, name, counter->running_ns ? rounded((double)counter->value / share) : 0,
		    is_time, "scaled samples");
	rows_note(rows,
		  "%s had a hardware counter for %.1f%% of the time; its value is an estimate.",
		  name, 100 * share);
}

static uint64_t counter_value(const struct rows *rows, const char *name)
{
	for (size_t row = 0; row < rows->count; row++)
		if (!strcmp(rows_get(rows, row, "name").text, name))
			return rows_get(rows, row, "value").number;
	return 0;
}

static void ratio_fill(struct rows *rows, size_t row, uint64_t duration_ns)
{
	const char *name = rows_get(rows, row, "name").text, *meaning = "a second";
	double base = (double)duration_ns / SEC;
	for (const struct ratio *ratio = ratios; ratio < ratios + ARRAY_SIZE(ratios); ratio++) {
		if (strcmp(ratio->name, name) != 0 || !counter_value(rows, ratio->base))
			continue;
		base = (double)counter_value(rows, ratio->base) / ratio->scale;
		meaning = ratio->meaning;
		break;
	}
	struct cell *cells = rows_at(rows, row);
	cells[rows_column(rows, "ratio")] =
		cell_real((double)rows_get(rows, row, "value").number / base);
	cells[rows_column(rows, "ratio_of")] = cell_text(meaning);
}

void totals_stat(const struct tracer_reader *reader, const struct totals *totals, struct rows *rows)
{
	rows_init(rows, columns);
	counter_row(rows, "duration", totals->duration_ns, true, "clock");
	if (totals->usage_threads)
		usage_rows(rows, &totals->usage);
	event_rows(rows, totals);
	vec_for_each(&totals->counters, counter)
		named_counter_row(rows, reader_string(reader, counter->name), counter);
	for (size_t row = 1; totals->duration_ns && row < rows->count; row++)
		ratio_fill(rows, row, totals->duration_ns);

	rows_fact(rows, "processes", "Processes", CELL_COUNT, cell_number(totals->processes));
	rows_fact(rows, "threads", "Threads", CELL_COUNT, cell_number(totals->threads));
	if (totals->usage_threads && totals->usage_threads < totals->threads)
		rows_note(rows, "The kernel's counts cover %s of the %s threads.",
			  human_count(totals->usage_threads).text,
			  human_count(totals->threads).text);
}
