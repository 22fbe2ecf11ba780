#include "analysis/memory/rss.h"

#include "analysis/memory/rss_parts.h"
#include "analysis/memory/wrappers.h"
#include "format/heap_weight.h"
#include "query/walk.h"
#include "text/units.h"

#define NOTABLE_GROWTH MIB

static const struct column columns[] = {
	{ "pid", "PID", CELL_ID },
	{ "comm", "Process", CELL_TEXT },
	{ "part", "Part", CELL_TEXT },
	{ "start_bytes", "At first", CELL_BYTES },
	{ "end_bytes", "At last", CELL_BYTES },
	{ "growth_bytes", "Grew by", CELL_BYTES },
	{ "start_ns", NULL, CELL_TIME },
	{ "end_ns", NULL, CELL_TIME },
	{ "process_growth_bytes", NULL, CELL_BYTES },
	{ NULL, "Mostly in", CELL_CODE },
	{ "stack", NULL, CELL_STACK },
	{ 0 },
};

struct rss {
	struct rows *rows;
	uint64_t start_bytes, end_bytes;
	/* What the notes have to explain. */
	bool malloc_grew_untold, malloc_predates, malloc_unsplit, python_predates, unsurveyed,
		has_toucher;
};

static uint64_t gain(uint64_t start, uint64_t end)
{
	return MAX(start, end) - start;
}

static uint64_t breakdown_total(const struct breakdown *breakdown)
{
	uint64_t total = 0;
	for (enum rss_part part = 0; part < PART_COUNT; part++)
		total += breakdown->bytes[part];
	return total;
}

static uint32_t part_stack(struct rss *rss, const struct footprints *all,
			   const struct footprint *footprint, enum rss_part part)
{
	const struct heap_site *site = part == PART_MALLOC_LIVE || part == PART_PYTHON
					       ? footprint_growing_site(all, footprint)
					       : NULL;
	if (site && part == footprint_part_of_block(footprint, rounded(site->live_bytes /
								       MAX(site->live_allocs, 1))))
		return site->stack;
	bool is_all = part == PART_OTHER && !footprint_is_surveyed(footprint);
	uint32_t stack = footprint_toucher(all, footprint, is_all ? PART_COUNT : part, 0);
	rss->has_toucher |= stack != 0;
	return stack;
}

static struct tracer_error *process_add(void *arg, const struct footprints *all,
					const struct footprint *footprint)
{
	struct rss *rss = arg;
	const struct breakdowns *ends = footprint_breakdowns(footprint);
	uint64_t start = breakdown_total(&ends->first), end = breakdown_total(&ends->last);
	rss->start_bytes += start;
	rss->end_bytes += end;
	for (enum rss_part part = 0; part < PART_COUNT; part++) {
		uint64_t first = ends->first.bytes[part], last = ends->last.bytes[part];
		if (!first && !last)
			continue;
		bool grew = gain(first, last) >= NOTABLE_GROWTH;
		uint32_t stack = grew ? part_stack(rss, all, footprint, part) : 0;
		rows_add(rss->rows, cell_number(footprint->pid), cell_text(footprint->comm),
			 cell_text(rss_part_names[part]), cell_number(first), cell_number(last),
			 cell_number(gain(first, last)), cell_number(ends->first.time),
			 cell_number(ends->last.time), cell_number(gain(start, end)),
			 cell_number_if(stack,
					code_position(code_of_allocation(all->heap.reader, stack))),
			 cell_number(stack));
		rss->malloc_grew_untold |= grew && !footprint->heap_followed &&
					   (part == PART_MALLOC || part == PART_OTHER);
		if (part == PART_MALLOC && footprint->heap_followed)
			*(footprint->heap_flags ? &rss->malloc_unsplit : &rss->malloc_predates) =
				true;
	}
	rss->unsurveyed |= !footprint_is_surveyed(footprint);
	rss->python_predates |= (footprint->flags & RESIDENT_PYTHON) && !footprint->from_exec;
	return NULL;
}

static void notes_add(const struct rss *rss, uint64_t interval)
{
	if (rss->has_toucher)
		rows_note(rss->rows,
			  "Unless -e heap saw it allocate, the code shown only touched most "
			  "new pages first; other code may be what keeps them.");
	if (rss->malloc_grew_untold)
		rows_note(rss->rows, "`record -e heap` would tell live blocks from freed ones, and "
				     "who allocated them.");
	if (rss->malloc_predates)
		rows_note(rss->rows, "`malloc` is what the allocator had before it was followed, "
				     "live or free.");
	if (rss->malloc_unsplit)
		rows_note(rss->rows,
			  "`malloc` is both live and free in a Go program, or one that was "
			  "followed in windows or until a debugger attached; `report heap` has the "
			  "live blocks.");
	if (interval > 1 && (rss->malloc_predates || !rss->malloc_unsplit))
		rows_note(rss->rows,
			  "Live and free are estimated from one sample in every %s allocated.",
			  human_size(interval).text);
	if (rss->python_predates)
		rows_note(rss->rows, "Python's arenas from before the recording or a fork are in "
				     "`other anonymous`.");
	if (rss->unsurveyed)
		rows_note(rss->rows,
			  "All anonymous memory is `other anonymous` where a process was "
			  "too brief, too large or one of too many to survey.");
}

static struct tracer_error *rss_follow(void *all, const struct tracer_event *event)
{
	return footprints_event(all, event);
}

struct tracer_error *rss_by_part(struct tracer_reader *reader, struct rows *rows)
{
	static const char *const order[] = { "process_growth_bytes", "pid", "growth_bytes", NULL };
	struct rss rss = { rows };
	scoped(footprints_deinit) struct footprints all = { { reader }, process_add, &rss };
	rows_init(rows, columns);
	rows_order(rows, order);
	reader_keep_only(reader, KEEP_IDS);
	TRY(events_for_each_unfiltered(reader, FOOTPRINT_KINDS, rss_follow, &all));
	TRY(footprints_finish(&all));
	rows_settle(rows);
	if (rows->count) {
		rows_fact(rows, "start_bytes", "All processes at first", CELL_BYTES,
			  cell_number(rss.start_bytes));
		rows_fact(rows, "end_bytes", "At last", CELL_BYTES, cell_number(rss.end_bytes));
		notes_add(&rss, all.heap.interval);
	}
	return rows_error(rows);
}
