#include "analysis/memory/heap.h"

#include "analysis/memory/memory_walk.h"
#include "analysis/memory/wrappers.h"
#include "format/heap_weight.h"
#include "text/units.h"

/* Less may be a program's start-up, or the allocator's own tables. */
#define NOTABLE_RISE (2 * MIB)

/* What the recorded blocks say about a rise of the processes' private memory. */
enum rise {
	RISE_NONE,
	RISE_LIVE,	    /* They are still there. */
	RISE_FREED_AT_EXIT, /* They grew until a process cleaned up. */
	RISE_FREED,	    /* They were there for a while. */
	RISE_UNSEEN,
};

static const struct column site_columns[] = {
	{ NULL, "Growing", CELL_BYTES },
	{ "growth_bytes", NULL, CELL_BYTES },
	{ "live_bytes", "Live", CELL_BYTES },
	{ "live_allocs", "Blocks", CELL_COUNT },
	{ "peak_bytes", "At peak", CELL_BYTES },
	{ "allocs", "Allocs", CELL_COUNT },
	{ "bytes", "Allocated", CELL_BYTES },
	{ "min_size", NULL, CELL_BYTES },
	{ "mean_size", NULL, CELL_BYTES },
	{ "max_size", NULL, CELL_BYTES },
	{ "min_lifetime_ns", NULL, CELL_DURATION },
	{ "mean_lifetime_ns", "Mean life", CELL_DURATION },
	{ "max_lifetime_ns", NULL, CELL_DURATION },
	{ "temporary", NULL, CELL_COUNT },
	{ "migrated", NULL, CELL_COUNT },
	{ "overlapped", NULL, CELL_COUNT },
	{ "same_alloc_cpu", NULL, CELL_COUNT },
	{ "same_free_cpu", NULL, CELL_COUNT },
	{ "accesses", NULL, CELL_COUNT },
	{ "reads", NULL, CELL_COUNT },
	{ "writes", NULL, CELL_COUNT },
	{ "accesses_per_byte", NULL, CELL_REAL },
	{ NULL, "Caller", CELL_CODE },
	{ "caller", NULL, CELL_TEXT },
	{ "file", NULL, CELL_PATH },
	{ "line", NULL, CELL_ID },
	{ "stack", "Allocated at", CELL_STACK },
	{ 0 },
};

static struct cell cell_estimate(double sum)
{
	return cell_number(rounded(sum));
}

static struct cell cell_mean(double sum, double count)
{
	return count > 0 ? cell_estimate(sum / count) : cell_null();
}

static double heap_live_bytes(const struct heap_state *heap)
{
	double live = 0;
	for (size_t i = 0; i < heap->sites.count; i++)
		live += heap->sites.items[i]->live_bytes;
	return live;
}

/* Blocks explain a rise if they come to half of it: headers and gaps are resident too. */
static enum rise rise_explain(const struct memory_walk *walk)
{
	const struct heap_state *heap = &walk->heap;
	double enough = heap->start_bytes + (double)walk->resident.rise / 2;
	if (walk->resident.rise < NOTABLE_RISE)
		return RISE_NONE;
	if (heap->peak_bytes < enough)
		return RISE_UNSEEN;
	if (heap_live_bytes(heap) >= enough)
		return RISE_LIVE;
	return heap_peaked_at_exit(heap) ? RISE_FREED_AT_EXIT : RISE_FREED;
}

static void rise_describe(const struct memory_walk *walk, enum rise rise, struct rows *rows)
{
	static const char *const explanations[] = {
		[RISE_LIVE] = ", in blocks that are still live.",
		[RISE_FREED_AT_EXIT] = ", in blocks that were freed only as the program ended; "
				       "growth is as of just before that.",
		[RISE_FREED] = ", in blocks that were freed again; --sort peak shows which.",
		[RISE_UNSEEN] =
			", mostly outside the recorded blocks: in an allocator of the "
			"program's own, in mappings, or in stacks. `report rss` shows where.",
	};
	rows_fact(rows, "resident_rise_bytes", NULL, CELL_BYTES,
		  cell_number_if(walk->resident.known, walk->resident.rise));
	if (rise == RISE_UNSEEN && (walk->heap.flags & (HEAP_IN_WINDOWS | HEAP_CUT_SHORT)))
		rows_note(rows,
			  "Resident memory grew by %s, mostly outside the blocks that were seen. "
			  "`report rss` shows where.",
			  human_size(walk->resident.rise).text);
	else if (rise == RISE_UNSEEN && (walk->heap.flags & HEAP_FROM_GO))
		rows_note(
			rows,
			"Resident memory grew by %s, which may be blocks that Go has not collected "
			"yet. `report rss` shows where.",
			human_size(walk->resident.rise).text);
	else if (rise != RISE_NONE)
		rows_note(rows, "Resident memory grew by %s%s",
			  human_size(walk->resident.rise).text, explanations[rise]);
}

static void site_add(const struct memory_walk *walk, const struct heap_site *site, enum rise rise,
		     const char *const *wrappers, struct rows *rows)
{
	struct caller caller = stack_caller_past_wrappers(walk->heap.reader, site->stack, wrappers);
	uint64_t accesses = site->reads + site->writes;
	/* A window's end cuts the lives of its blocks short. */
	bool whole = !site->has_flows && !(walk->heap.flags & HEAP_IN_WINDOWS);
	bool sized = site->allocs > 0, timed = whole && site->lifetimes > 0;
	bool touched = walk->samples || walk->exact_accesses;
	/* The block before a sampled one is seldom known. */
	bool exact = whole && walk->heap.interval <= 1;
	double growth = heap_site_growth(&walk->heap, site);
	if (rise == RISE_FREED_AT_EXIT)
		growth = MAX(growth, heap_site_growth_at_peak(&walk->heap, site));
	/* A column of zeros would say that nothing grows. */
	rows_add(rows, cell_number_if(rounded(growth) || rise != RISE_UNSEEN, rounded(growth)),
		 cell_estimate(growth), cell_estimate(site->live_bytes),
		 cell_estimate(site->live_allocs), cell_estimate(site->peak_bytes),
		 cell_estimate(site->allocs), cell_estimate(site->bytes),
		 cell_number_if(sized, site->min_size), cell_mean(site->bytes, site->allocs),
		 cell_number_if(sized, site->max_size), cell_number_if(timed, site->min_lifetime),
		 cell_mean(site->lifetime_sum, timed ? site->lifetimes : 0),
		 cell_number_if(timed, site->max_lifetime),
		 cell_number_if(whole, rounded(site->temporary)),
		 cell_number_if(whole, rounded(site->migrated)),
		 cell_number_if(exact, site->overlapped),
		 cell_number_if(exact, site->same_alloc_cpu),
		 cell_number_if(exact, site->same_free_cpu), cell_number_if(touched, accesses),
		 cell_number_if(touched, site->reads), cell_number_if(touched, site->writes),
		 walk->exact_accesses && site->bytes > 0 ? cell_real((double)accesses / site->bytes)
							 : cell_null(),
		 cell_number(code_position(
			 code_past_wrappers(walk->heap.reader, site->stack, wrappers))),
		 cell_text(caller.function), cell_text(*caller.file ? caller.file : NULL),
		 cell_number_if(caller.line, caller.line), cell_number(site->stack));
}

static void method_describe(const struct heap_state *heap, struct rows *rows)
{
	const uint32_t *pids = heap->method_pids;
	const char *info = tracer_reader_info(heap->reader, "heap_pause_ns");
	uint64_t pause = info ? strtoull(info, NULL, 10) : 0;
	bool by_agent = pids[HEAP_BY_AGENT], by_uprobes = pids[HEAP_BY_UPROBES];
	const char *method = by_agent	  ? (by_uprobes ? "agent and uprobes" : "agent")
			     : by_uprobes ? "uprobes"
					  : "preload";
	bool by_go = heap->flags & HEAP_FROM_GO;
	rows_fact(rows, "method", NULL, CELL_TEXT, cell_text(by_go ? "go" : method));
	rows_fact(rows, "pause_ns", NULL, CELL_DURATION, cell_number_if(by_agent, pause));
	if (by_go)
		rows_note(rows,
			  "Estimated from Go's own samples. Its live blocks are as of its last "
			  "collection, and may predate the attach.");
	else if (by_agent && by_uprobes)
		rows_note(rows,
			  "Followed by the agent in pid %u, and by uprobes in pid %u; --pid tells "
			  "which any other had.",
			  pids[HEAP_BY_AGENT], pids[HEAP_BY_UPROBES]);
	else if (by_agent)
		rows_note(rows, "Followed by the agent, whose longest pause of a thread was %s.",
			  human_duration(pause).text);
	else if (by_uprobes)
		rows_note(rows, "Followed by uprobes.");
}

static void totals_add(const struct heap_state *heap, struct rows *rows)
{
	double allocs = 0, bytes = 0, live = heap_live_bytes(heap);
	for (size_t i = 0; i < heap->sites.count; i++) {
		allocs += heap->sites.items[i]->allocs;
		bytes += heap->sites.items[i]->bytes;
	}
	rows_fact(rows, "allocs", "Allocations", CELL_COUNT, cell_estimate(allocs));
	rows_fact(rows, "bytes", "Allocated", CELL_BYTES, cell_estimate(bytes));
	rows_fact(rows, "peak_bytes", "Peak", CELL_BYTES, cell_estimate(heap->peak_bytes));
	rows_fact(rows, "live_bytes", "Live at the end", CELL_BYTES, cell_estimate(live));
	rows_fact(rows, "peak_time_ns", NULL, CELL_TIME,
		  cell_number_if(heap->peak_time, heap->peak_time));
	rows_fact(rows, "prior_bytes", NULL, CELL_BYTES, cell_number(heap->prior_bytes));
	rows_fact(rows, "interval", NULL, CELL_BYTES, cell_number(heap->interval));
	rows_fact(rows, "in_windows", NULL, CELL_FLAG,
		  cell_number(!!(heap->flags & HEAP_IN_WINDOWS)));
	if (heap->flags & HEAP_IN_WINDOWS)
		rows_note(
			rows,
			"Scaled up from the moments in which traps were set: trust the shares, "
			"for the totals may be off by several times. Live is only the growth that "
			"resident memory confirms.");
	else if (heap->interval > 1 && !(heap->flags & HEAP_FROM_GO))
		rows_note(rows,
			  "Estimated from one sample in every %s allocated; "
			  "`record --heap-interval 1` is exact.",
			  human_size(heap->interval).text);
	if (heap->flags & HEAP_CUT_SHORT)
		rows_note(rows, "Where a debugger attached, the figures end at that moment.");
	if (heap->prior_bytes && !(heap->flags & HEAP_FROM_GO))
		rows_note(rows, "%s of private memory predates the attach, and is in no row.",
			  human_size(heap->prior_bytes).text);
	method_describe(heap, rows);
}

struct tracer_error *heap_by_stack(struct tracer_reader *reader, const char *const *wrappers,
				   struct rows *rows)
{
	scoped_memory_walk walk = { 0 };
	TRY(memory_walk_run(&walk, reader));
	rows_init(rows, site_columns);
	enum rise rise = rise_explain(&walk);
	rise_describe(&walk, rise, rows);
	vec_for_each(&walk.heap.sites, site)
		if ((*site)->allocs > 0 || (*site)->frees > 0 || rounded((*site)->live_allocs))
			site_add(&walk, *site, rise, wrappers, rows);
	rows_sort(rows, "bytes");
	rows_sort(rows, "live_bytes");
	rows_sort(rows, "growth_bytes");
	if (walk.heap.interval)
		totals_add(&walk.heap, rows);
	memory_walk_explain_sites(&walk, rows);
	return rows_error(rows);
}

struct timeline {
	struct rows *rows;
	uint64_t start, step; /* Of the part being filled. */
	double level, high;
};

static void timeline_advance(struct timeline *timeline, uint64_t time)
{
	for (; time >= timeline->start && time - timeline->start >= timeline->step;
	     timeline->start += timeline->step) {
		rows_add(timeline->rows, cell_number(timeline->start),
			 cell_estimate(timeline->high));
		timeline->high = timeline->level;
	}
}

static void timeline_note(void *arg, const struct heap_state *heap, uint64_t time)
{
	struct timeline *timeline = arg;
	timeline_advance(timeline, time);
	timeline->level = heap->held_bytes;
	timeline->high =
		time < timeline->start ? timeline->level : MAX(timeline->high, timeline->level);
}

struct tracer_error *heap_by_time(struct tracer_reader *reader, size_t points, struct rows *rows)
{
	static const struct column columns[] = {
		{ "time_ns", "Time", CELL_TIME },
		{ "live_bytes", "Live", CELL_BYTES },
		{ 0 },
	};
	uint64_t from = reader_from_ns(reader), to = MAX(reader_to_ns(reader), from);
	struct timeline timeline = { .rows = rows,
				     .start = from,
				     .step = (to - from) / points + 1 };
	scoped_memory_walk walk = { .on_heap = timeline_note, .arg = &timeline, .heap_only = true };
	rows_init(rows, columns);
	TRY(memory_walk_run(&walk, reader));
	timeline_advance(&timeline, to);
	rows_add(rows, cell_number(timeline.start), cell_estimate(timeline.high));
	if (!walk.heap.interval)
		rows->count = rows->cells.count = 0;
	return rows_error(rows);
}
