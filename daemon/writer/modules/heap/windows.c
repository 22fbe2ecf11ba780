#include "writer/modules/heap/windows.h"

#include "format/heap_weight.h"

#define CALL_LIMIT 16384
#define LEAST_CALLS 64 /* Fewer tell nothing about a rate. */
/* For so long, a window that stays open is watched for the blocks that the one before it left. */
#define WATCH_NS (500 * MSEC)
/* Pages come in steps, as large as a huge one, so growth may be matched with blocks a bit later. */
#define UNEXPLAINED_CARRY (4.0 * MIB)
/* Above this share, the rest is taken to be the error of the clocks. */
#define SOLE_SHARE 0.6

static void calls_drop(struct heap_windows *windows, size_t count)
{
	if (!count)
		return;
	struct heap_call *calls = windows->calls.items;
	for (size_t i = 0; i < count; i++)
		if (calls[i].site)
			calls[i].site->pins--;
	windows->calls.count -= count;
	memmove(calls, calls + count, windows->calls.count * sizeof(*calls));
}

static void census_drop(struct heap_windows *windows)
{
	vec_for_each(&windows->census.samples, sample)
		sample->site->pins--;
	vec_deinit(&windows->census.samples);
	windows->census = (struct census){ 0 };
	map_deinit(&windows->suspects);
}

/* Blocks are only freed by unknown hands here, so every site gives up the same share. */
static void kept_trim(struct heap_windows *windows, double released_blocks)
{
	struct heap_sums kept = live_heap_kept(windows->live);
	double grown = (double)windows->resident - (double)windows->first_resident;
	if (kept.allocs <= 0 || kept.bytes <= 0)
		return;
	double share = MIN(1 - released_blocks / kept.allocs, grown / kept.bytes);
	if (share < 1)
		live_heap_scale_kept(windows->live, MAX(share, 0));
}

static void gap_account(struct heap_windows *windows, struct writer *writer,
			const struct record *place)
{
	const struct census *census = &windows->census;
	double scale = census->own_ns > 0
			       ? (double)windows->gap_cpu_ns * windows->busy_share / census->own_ns
			       : 0;
	double claimed = 0;
	vec_for_each(&census->samples, sample)
		claimed += scale * sample->blocks * sample->kept * (double)sample->size;
	/* Where the scale is in doubt, resident memory is the better measure of growth. */
	double granted = MIN(claimed * census->doubt, MAX(windows->unexplained, 0));
	double backed = claimed > 0 ? granted / claimed : 0;
	windows->unexplained -= granted;
	kept_trim(windows, scale * census->released);
	vec_for_each(&census->samples, sample) {
		double blocks = scale * sample->blocks, kept = blocks * sample->kept * backed;
		live_site_flow(sample->site, sample->size, MAX(blocks, kept), kept);
	}
	live_heap_emit_flows(windows->live, writer, place);
	census_drop(windows);
	windows->gap_cpu_ns = 0;
}

/* An address that turns up again was not held for good. */
static void suspect_clear(struct heap_windows *windows, uint64_t addr)
{
	const struct map_entry *entry = map_find(&windows->suspects, addr);
	if (entry)
		windows->census.samples.items[entry->value - 1].kept = 0;
}

bool heap_windows_call(struct heap_windows *windows, const struct heap_call_record *record,
		       struct live_site *site)
{
	suspect_clear(windows, record->freed);
	suspect_clear(windows, record->addr);
	windows->net_blocks += !!record->addr - !!record->freed;
	windows->incomplete |= record->flags & HEAP_CALL_AFTER_LOSS;
	windows->seen_ns += (uint64_t)record->inside_ns + record->handler_ns +
			    (record->flags & HEAP_CALL_FIRST ? 0 : record->before_ns);
	if (windows->calls.count == CALL_LIMIT)
		calls_drop(windows, CALL_LIMIT / 2);
	struct heap_call call = { record->freed,      record->addr,
				  record->size,	      site,
				  record->header.tid, record->flags,
				  record->before_ns,  record->inside_ns,
				  record->handler_ns };
	if (!vec_push(&windows->calls, call))
		return false;
	if (site)
		site->pins++;
	return true;
}

/* One large block, such as a table that is made at the start, is no sign that more will follow. */
static bool sample_is_lone(const struct census_sample *sample, const struct map *counts)
{
	return sample->blocks < HEAP_CALLS_PER_STACK / 2.0 &&
	       map_find(counts, (uintptr_t)sample->site)->value == 1;
}

static bool census_begin(struct heap_windows *windows)
{
	struct census *census = &windows->census;
	scoped(map_deinit) struct map counts = { 0 };
	bool done = windows->calls.count < LEAST_CALLS ||
		    census_take(census, windows->calls.items, windows->calls.count,
				windows->live->interval);
	vec_for_each(&census->samples, sample) {
		struct map_entry *count = map_insert(&counts, (uintptr_t)sample->site);
		done = done && count && ++count->value;
		sample->site->pins++;
	}
	for (size_t i = 0; done && i < census->samples.count; i++) {
		struct census_sample *sample = &census->samples.items[i];
		if (sample_is_lone(sample, &counts))
			sample->blocks = 0;
		if (windows->incomplete)
			sample->kept = 0;
		struct map_entry *entry =
			sample->kept > 0 ? map_insert(&windows->suspects, sample->addr) : NULL;
		if (entry)
			entry->value = i + 1;
		done = entry || sample->kept <= 0;
	}
	return done;
}

/*
 * The blocks that are followed one by one cannot be any longer. Those of a short window are too few
 * to say who has grown, which its census does.
 */
static bool blocks_give_up(struct heap_windows *windows, struct writer *writer,
			   const struct record *place)
{
	struct heap_sums live = live_heap_followed(windows->live);
	double share = 0;
	if (!windows->incomplete && live.bytes > 0 && place->time >= windows->open_time + WATCH_NS)
		share = MIN((double)windows->net_blocks / live.allocs,
			    windows->unexplained / live.bytes);
	share = MAX(MIN(share, 1), 0);
	windows->unexplained -= share * live.bytes;
	return live_heap_release(windows->live, writer, place, share);
}

static bool window_close(struct heap_windows *windows, struct writer *writer,
			 const struct heap_edge_record *edge)
{
	live_heap_flag(windows->live, writer, &edge->header, HEAP_IN_WINDOWS);
	if (!blocks_give_up(windows, writer, &edge->header))
		return false;
	gap_account(windows, writer, &edge->header);
	windows->unexplained = MIN(windows->unexplained, UNEXPLAINED_CARRY);

	bool done = census_begin(windows);
	uint64_t window_ns = edge->cpu_ns - MIN(windows->open_cpu_ns, edge->cpu_ns);
	double share = window_ns ? (double)windows->seen_ns / (double)window_ns : 1;
	windows->busy_share = windows->open_cpu_ns && share < SOLE_SHARE ? share : 1;
	calls_drop(windows, windows->calls.count);
	windows->net_blocks = 0;
	windows->seen_ns = 0;
	windows->incomplete = false;
	windows->close_cpu_ns = edge->cpu_ns;
	windows->in_gap = true;
	return done;
}

static void gap_end(struct heap_windows *windows, uint64_t cpu_ns)
{
	if (windows->in_gap && windows->close_cpu_ns)
		windows->gap_cpu_ns = cpu_ns - MIN(windows->close_cpu_ns, cpu_ns);
	windows->in_gap = false;
}

bool heap_windows_edge(struct heap_windows *windows, struct writer *writer,
		       const struct heap_edge_record *edge)
{
	windows->tid = edge->header.tid;
	if (!edge->opens)
		return window_close(windows, writer, edge);
	gap_end(windows, edge->cpu_ns);
	windows->open_cpu_ns = edge->cpu_ns;
	windows->open_time = edge->header.time;
	return true;
}

void heap_windows_observe(struct heap_windows *windows, const struct tracer_event *event)
{
	if (event->kind == EVENT_usage) {
		windows->ended_threads_ns += event->usage.last ? event->usage.cpu_ns : 0;
		return;
	}
	if (!windows->resident)
		windows->first_resident = windows->resident = windows->live->start.prior_bytes;
	windows->unexplained += (double)event->resident.private_bytes - (double)windows->resident;
	windows->resident = event->resident.private_bytes;
}

void heap_windows_poll(struct heap_windows *windows, struct writer *writer,
		       const struct record *place)
{
	if (windows->gap_cpu_ns && place->time >= windows->open_time + WATCH_NS)
		gap_account(windows, writer, place);
}

void heap_windows_finish(struct heap_windows *windows, struct writer *writer,
			 const struct record *place)
{
	gap_end(windows, windows->ended_threads_ns);
	if (windows->gap_cpu_ns)
		gap_account(windows, writer, place);
}

void heap_windows_deinit(struct heap_windows *windows)
{
	calls_drop(windows, windows->calls.count);
	vec_deinit(&windows->calls);
	census_drop(windows);
}
