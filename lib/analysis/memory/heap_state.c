#include "analysis/memory/heap_state.h"

#include <search.h>

#include "analysis/memory/wrappers.h"
#include "base/map_owned.h"
#include "base/shortage.h"
#include "format/heap_weight.h"

/* Growth is judged by a clock that skips idleness, or any leak would seem to end when load does. */
#define IDLE_GAP_NS (10 * MSEC)

/* What a process still has of the sums that a checkpoint gave for a site. */
struct restated {
	struct heap_site *site;
	double allocs, bytes;
};

struct process_heap {
	struct map restated; /* By the site's stack. */
	struct map blocks;
	void *tree; /* The same by range, from the first lookup of an inner address on. */
	bool indexed;
};

static int block_compare(const void *left, const void *right)
{
	const struct heap_block *a = left, *b = right;
	if (a->addr == b->addr)
		return 0;
	return a->addr < b->addr ? -(b->addr - a->addr >= a->size) : a->addr - b->addr >= b->size;
}

static bool in_range(const struct heap_state *heap, uint64_t time)
{
	return time >= reader_from_ns(heap->reader);
}

static uint64_t site_key(const struct heap_state *heap, uint32_t pid, uint32_t stack)
{
	return heap->by_process ? (uint64_t)pid << 32 | stack : stack;
}

static struct heap_site *site_get(struct heap_state *heap, uint32_t pid, uint32_t stack)
{
	uint64_t key = site_key(heap, pid, stack);
	struct heap_site *site = map_get(&heap->sites_by_stack, key);
	if (site)
		return site;
	uint32_t caller = stack_skip_allocator(heap->reader, stack);
	if (caller != stack) {
		site = site_get(heap, pid, caller);
	} else if (vec_reserve(&heap->sites, heap->sites.count + 1) &&
		   (site = calloc(1, sizeof(*site)))) {
		site->stack = stack;
		site->pid = heap->by_process ? pid : 0;
		site->min_size = site->min_lifetime = UINT64_MAX;
		site->alloc_cpu = site->free_cpu = TRACER_NO_CPU;
		site->peak_serial = heap->peak_serial;
		heap->sites.items[heap->sites.count++] = site;
	}
	struct map_entry *entry = site ? map_insert(&heap->sites_by_stack, key) : NULL;
	return entry ? entry->pointer = site : NULL;
}

/* A site learns its share of a peak only when it next changes, so a new peak costs nothing. */
static void site_hold(struct heap_state *heap, struct heap_site *site, double bytes)
{
	if (site->peak_serial != heap->peak_serial)
		site->peak_bytes = site->held_bytes;
	site->peak_serial = heap->peak_serial;
	site->held_bytes += bytes;
	heap->held_bytes += bytes;
}

static void site_change(struct heap_state *heap, struct heap_site *site, uint64_t time,
			double allocs, double bytes)
{
	site->live_allocs += allocs;
	site->live_bytes += bytes;
	site_hold(heap, site, bytes);
	if (!in_range(heap, time))
		growth_begin(&site->growth, site->live_bytes);
	else if (bytes > 0)
		growth_note(&site->growth, heap->busy_time, site->live_bytes);
	if (heap->held_bytes > heap->peak_bytes || !in_range(heap, time)) {
		heap->peak_bytes = heap->held_bytes;
		heap->peak_time = MAX(time, reader_from_ns(heap->reader));
		heap->peak_busy_time = heap->busy_time;
		heap->peak_serial++;
	}
	if (!in_range(heap, time) || heap->restating)
		heap->start_bytes = heap->held_bytes;
}

static void site_lifetime(struct heap_site *site, double weight, uint64_t lifetime)
{
	site->lifetimes += weight;
	site->lifetime_sum += weight * (double)lifetime;
	site->min_lifetime = MIN(site->min_lifetime, lifetime);
	site->max_lifetime = MAX(site->max_lifetime, lifetime);
}

static void block_remove(struct process_heap *process, struct heap_block *block)
{
	struct heap_block **node = tfind(block, &process->tree, block_compare);
	if (node && *node == block)
		tdelete(block, &process->tree, block_compare);
	if (block->site->previous == block)
		block->site->previous = NULL;
	map_remove(&process->blocks, block->addr);
	free(block);
}

static struct heap_block *block_add(struct heap_state *heap, uint32_t pid, struct heap_block value)
{
	struct process_heap *process = map_get_zeroed(&heap->processes, pid, sizeof(*process));
	if (!process)
		return NULL;
	struct heap_block *block = map_get(&process->blocks, value.addr);
	if (block)
		block_remove(process, block);
	scoped_free struct heap_block *added = malloc(sizeof(*added));
	struct map_entry *entry = added ? map_insert(&process->blocks, value.addr) : NULL;
	if (!entry)
		return NULL;
	*added = value;
	entry->pointer = block = take_ptr(added);
	return !process->indexed || tsearch(block, &process->tree, block_compare) ? block : NULL;
}

static void keep_node(void *node)
{
}

static void process_destroy(struct process_heap *process)
{
	if (!process)
		return;
	map_for_each(&process->blocks, entry) {
		struct heap_block *block = entry->pointer;
		if (block->site->previous == block)
			block->site->previous = NULL;
	}
	tdestroy(process->tree, keep_node);
	map_free_all(&process->blocks);
	map_free_all(&process->restated);
	free(process);
}

static void processes_destroy(struct heap_state *heap)
{
	map_for_each(&heap->processes, entry)
		process_destroy(entry->pointer);
	map_deinit(&heap->processes);
}

/* What a process never freed stays live, unless it ended before the range. */
static void site_abandon(struct heap_state *heap, struct heap_site *site, uint64_t time,
			 double allocs, double bytes)
{
	if (in_range(heap, time))
		site_hold(heap, site, -bytes);
	else
		site_change(heap, site, time, -allocs, -bytes);
}

static void process_end(struct heap_state *heap, const struct process_heap *process, uint64_t time)
{
	map_for_each(&process->blocks, entry) {
		const struct heap_block *block = entry->pointer;
		if (block->weight > 0 && in_range(heap, time))
			site_lifetime(block->site, block->weight, time - MIN(block->time, time));
		site_abandon(heap, block->site, time, block->weight,
			     block->weight * (double)block->size);
	}
	map_for_each(&process->restated, entry) {
		const struct restated *sums = entry->pointer;
		site_abandon(heap, sums->site, time, sums->allocs, sums->bytes);
	}
}

/* With windows, blocks that were freed unseen look live: a heap that has gone idle must not grow.
 */
static void busy_time_advance(struct heap_state *heap, uint64_t time)
{
	uint64_t gap = heap->last_alloc_time ? time - MIN(heap->last_alloc_time, time) : 0;
	heap->busy_time += heap->flags & HEAP_IN_WINDOWS ? gap : MIN(gap, IDLE_GAP_NS);
	heap->last_alloc_time = time;
}

static void alloc_count(struct heap_state *heap, const struct heap_block *block)
{
	struct heap_site *site = block->site;
	site->allocs += block->weight;
	site->bytes += block->weight * (double)block->size;
	site->min_size = MIN(site->min_size, block->size);
	site->max_size = MAX(site->max_size, block->size);
	site->overlapped += site->previous != NULL;
	site->same_alloc_cpu += block->cpu != TRACER_NO_CPU && block->cpu == site->alloc_cpu;
	busy_time_advance(heap, block->time);
}

static bool on_alloc(struct heap_state *heap, const struct tracer_event *event)
{
	const struct event_alloc *alloc = &event->alloc;
	heap->interval = MAX(heap->interval, alloc->interval);
	struct heap_block value = {
		.addr = alloc->addr,
		.size = alloc->size,
		.time = event->time,
		.site = site_get(heap, event->pid, (uint32_t)alloc->stack),
		.weight = heap_weight(alloc->size, alloc->interval),
		.cpu = event->cpu,
	};
	struct heap_block *block = value.site ? block_add(heap, event->pid, value) : NULL;
	if (!block)
		return false;
	if (in_range(heap, event->time))
		alloc_count(heap, block);
	heap->last_site = block->site;
	block->site->previous = block;
	block->site->alloc_cpu = block->cpu;
	site_change(heap, block->site, event->time, block->weight,
		    block->weight * (double)block->size);
	return true;
}

static void free_count(struct heap_state *heap, const struct heap_block *block,
		       const struct tracer_event *event)
{
	struct heap_site *site = block->site;
	site_change(heap, site, event->time, -block->weight, -block->weight * (double)block->size);
	if (!in_range(heap, event->time))
		return;
	bool placed = event->cpu != TRACER_NO_CPU && block->cpu != TRACER_NO_CPU;
	site->frees += block->weight;
	site->temporary += event->free.temporary ? block->weight : 0;
	site->migrated += placed && event->cpu != block->cpu ? block->weight : 0;
	site->same_free_cpu += placed && event->cpu == site->free_cpu;
	site->free_cpu = event->cpu;
	uint64_t lifetime = event->time - MIN(block->time, event->time);
	site->freed_byte_ns += block->weight * (double)block->size * (double)lifetime;
	site_lifetime(site, block->weight, lifetime);
}

/* Of a block from before the checkpoint at which reading began. */
static void free_count_restated(struct heap_state *heap, const struct process_heap *process,
				const struct tracer_event *event)
{
	const struct event_free *freed = &event->free;
	struct heap_block block = {
		.size = freed->size,
		.time = event->time - freed->lifetime_ns,
		.site = map_get(&heap->sites_by_stack,
				site_key(heap, event->pid, (uint32_t)freed->stack)),
		.weight = heap_weight(freed->size, freed->interval),
		.cpu = (uint32_t)freed->alloc_cpu,
	};
	struct restated *sums = block.site ? map_get(&process->restated, block.site->stack) : NULL;
	if (!sums || sums->allocs <= 0)
		return;
	sums->allocs -= block.weight;
	sums->bytes -= block.weight * (double)block.size;
	free_count(heap, &block, event);
}

static void on_free(struct heap_state *heap, const struct tracer_event *event)
{
	struct process_heap *process = map_get(&heap->processes, event->pid);
	struct heap_block *block = process ? map_get(&process->blocks, event->free.addr) : NULL;
	if (block && block->weight > 0)
		free_count(heap, block, event);
	else if (process && event->free.interval)
		free_count_restated(heap, process, event);
	if (block)
		block_remove(process, block);
}

/* Changes the live blocks that are known only as sums. NULL when memory runs out. */
static struct heap_site *sums_change(struct heap_state *heap, const struct tracer_event *event,
				     uint64_t stack, double allocs, double bytes)
{
	struct heap_site *site = site_get(heap, event->pid, (uint32_t)stack);
	struct process_heap *process =
		site ? map_get_zeroed(&heap->processes, event->pid, sizeof(*process)) : NULL;
	struct restated *sums =
		process ? map_get_zeroed(&process->restated, site->stack, sizeof(*sums)) : NULL;
	if (!sums)
		return NULL;
	allocs = MAX(allocs, -sums->allocs);
	bytes = MAX(bytes, -sums->bytes);
	heap->last_site = sums->site = site;
	sums->allocs += allocs;
	sums->bytes += bytes;
	site_change(heap, site, event->time, allocs, bytes);
	return site;
}

static bool on_flow(struct heap_state *heap, const struct tracer_event *event)
{
	const struct event_heap_flow *flow = &event->heap_flow;
	bool counts = in_range(heap, event->time);
	if (counts)
		busy_time_advance(heap, event->time);
	struct heap_site *site =
		sums_change(heap, event, flow->stack, (double)(int64_t)flow->live_allocs,
			    (double)(int64_t)flow->live_bytes);
	if (!site)
		return false;
	site->has_flows = true;
	/* What Go's first reading finds live, and does not count as allocated, was there before. */
	if (counts && !flow->allocs && event->time == heap->go_start_time)
		heap->start_bytes += (double)(int64_t)flow->live_bytes;
	if (!counts || !flow->allocs)
		return true;
	site->allocs += (double)flow->allocs;
	site->bytes += (double)flow->bytes;
	site->min_size = MIN(site->min_size, flow->min_size);
	site->max_size = MAX(site->max_size, flow->max_size);
	return true;
}

static bool on_live(struct heap_state *heap, const struct tracer_event *event)
{
	const struct event_heap_live *live = &event->heap_live;
	struct heap_site *site =
		sums_change(heap, event, live->stack, (double)live->allocs, (double)live->bytes);
	if (!site)
		return false;
	struct heap_block block = { .addr = live->addr, .size = live->size, .site = site };
	return !live->addr || block_add(heap, event->pid, block);
}

/* Reading resumes after damage, and the checkpoint replaces what was known to be live. */
static void heap_forget(struct heap_state *heap)
{
	processes_destroy(heap);
	heap->prior_bytes = 0;
	vec_for_each(&heap->sites, site) {
		site_hold(heap, *site, -(*site)->held_bytes);
		(*site)->live_allocs = (*site)->live_bytes = 0;
	}
}

struct tracer_error *heap_state_event(struct heap_state *heap, const struct tracer_event *event)
{
	if (!(KIND_BIT(event->kind) & HEAP_STATE_KINDS) || !event->task)
		return NULL;
	/* An idle heap has no event between two checkpoints. */
	if ((event->flags & EVENT_CHECKPOINT) &&
	    !(heap->restating && event->time == heap->last_time))
		heap_forget(heap);
	heap->restating = event->flags & EVENT_CHECKPOINT;
	heap->last_time = event->time;

	bool selected = reader_selects_task(heap->reader, event->task), done = true;
	if (event->kind == EVENT_alloc) {
		done = !selected || !reader_selects_cpu(heap->reader, event->cpu) ||
		       on_alloc(heap, event);
	} else if (event->kind == EVENT_free) {
		on_free(heap, event);
	} else if (event->kind == EVENT_heap_live) {
		done = !selected || on_live(heap, event);
	} else if (event->kind == EVENT_heap_flow) {
		done = !selected || on_flow(heap, event);
	} else if (event->kind == EVENT_heap_start) {
		if (event->heap_start.flags & HEAP_FROM_GO)
			heap->go_start_time = event->time;
		heap->flags |= selected ? (unsigned)event->heap_start.flags : 0;
		heap->interval = MAX(heap->interval, event->heap_start.interval);
		if (selected && event->heap_start.method < ARRAY_SIZE(heap->method_pids))
			heap->method_pids[event->heap_start.method] = event->pid;
		heap->prior_bytes += selected ? event->heap_start.prior_bytes : 0;
	} else if (event->kind == EVENT_exec || event_ends_process(event)) {
		struct process_heap *process = map_get(&heap->processes, event->pid);
		if (process)
			process_end(heap, process, event->time);
		if (process)
			heap->last_end_time = event->time;
		process_destroy(process);
		map_remove(&heap->processes, event->pid);
	}
	return done ? NULL : tracer_error_nomem();
}

void heap_state_finish(struct heap_state *heap)
{
	if (heap->flags & HEAP_IN_WINDOWS)
		busy_time_advance(heap, reader_to_ns(heap->reader));
	map_for_each(&heap->processes, entry)
		process_end(heap, entry->pointer, reader_to_ns(heap->reader));
	processes_destroy(heap);
	vec_for_each(&heap->sites, site)
		site_hold(heap, *site, 0);
}

void heap_state_deinit(struct heap_state *heap)
{
	processes_destroy(heap);
	vec_for_each(&heap->sites, site)
		free(*site);
	vec_deinit(&heap->sites);
	map_deinit(&heap->sites_by_stack);
}

const struct heap_block *heap_state_block(struct heap_state *heap, uint32_t pid, uint64_t addr)
{
	struct process_heap *process = map_get(&heap->processes, pid);
	if (!process)
		return NULL;
	if (!process->indexed)
		map_for_each(&process->blocks, entry)
			if (!tsearch(entry->pointer, &process->tree, block_compare))
				shortage_note();
	process->indexed = true;
	struct heap_block probe = { .addr = addr, .size = 1 };
	struct heap_block **node = tfind(&probe, &process->tree, block_compare);
	return node && addr - (*node)->addr < (*node)->size ? *node : NULL;
}

const struct map *heap_state_blocks(const struct heap_state *heap, uint32_t pid)
{
	const struct process_heap *process = map_get(&heap->processes, pid);
	return process ? &process->blocks : NULL;
}

static double growth_until(const struct heap_state *heap, const struct heap_site *site,
			   uint64_t busy_time, double bytes)
{
	double growth = growth_sustained(&site->growth, busy_time, bytes);
	/* Where sampled blocks come and go, the estimate wanders: allow two standard deviations. */
	double turnover = MIN(bytes, site->bytes - bytes);
	/* Temporaries come and go too fast to be much of what is live. Twice their mean will do. */
	if (!site->has_flows && heap->busy_time)
		turnover = MIN(turnover, 2 * site->freed_byte_ns / (double)heap->busy_time);
	if (heap->interval > 1 && turnover > 0)
		growth -= 2 * sqrt(turnover * (double)heap->interval);
	return MAX(growth, 0);
}

double heap_site_growth(const struct heap_state *heap, const struct heap_site *site)
{
	return growth_until(heap, site, heap->busy_time, site->live_bytes);
}

bool heap_peaked_at_exit(const struct heap_state *heap)
{
	return heap->last_end_time >= heap->peak_time &&
	       heap->busy_time - heap->peak_busy_time <= heap->busy_time / 4;
}

double heap_site_growth_at_peak(const struct heap_state *heap, const struct heap_site *site)
{
	return growth_until(heap, site, heap->peak_busy_time, site->peak_bytes);
}
