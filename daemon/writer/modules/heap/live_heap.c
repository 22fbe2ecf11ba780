#include "writer/modules/heap/live_heap.h"

#include "base/shortage.h"
#include "format/heap_weight.h"
#include "wire/heap_records.h"
#include "writer/modules/heap/heap.h"

#define LARGE_BLOCK (256 * KIB)

struct live_site *live_heap_site(struct live_heap *heap, uint32_t stack)
{
	struct map_entry *entry = map_insert(&heap->sites, stack);
	if (!entry || entry->pointer)
		return entry ? entry->pointer : NULL;
	struct live_site *site = shortage_if_null(calloc(1, sizeof(*site)));
	if (site)
		site->stack = stack;
	return entry->pointer = site;
}

static void site_change(const struct live_heap *heap, const struct live_block *block, int sign)
{
	double weight = sign * heap_weight(block->size, heap->interval);
	block->site->blocks += (uint64_t)sign;
	block->site->allocs += weight;
	block->site->bytes += weight * (double)block->size;
}

void live_heap_free(struct live_heap *heap, struct writer *writer, const struct record *record,
		    uint64_t value, uint64_t since)
{
	uint64_t addr = value & ~HEAP_TEMPORARY;
	struct map_entry *entry = map_find(&heap->blocks, addr);
	if (!entry || heap->pool.items[entry->value - 1].time > since)
		return;
	struct live_block *slot = &heap->pool.items[entry->value - 1], block = *slot;
	slot->segment = heap->unused;
	heap->unused = (uint32_t)entry->value;
	map_remove(&heap->blocks, addr);
	if (block.size >= LARGE_BLOCK)
		map_remove(&heap->large, addr);
	site_change(heap, &block, -1);

	struct tracer_event event;
	event_begin(&event, record, EVENT_free);
	event.free = (struct event_free){ .addr = addr, .temporary = value != addr };
	if (block.segment != heap->segment) {
		event.free.stack = block.site->stack;
		event.free.size = block.size;
		event.free.interval = heap->interval;
		event.free.lifetime_ns = record->time - MIN(block.time, record->time);
		event.free.alloc_cpu = block.cpu;
	}
	writer_emit(writer, &event);
}

bool live_heap_alloc(struct live_heap *heap, struct writer *writer, const struct record *record,
		     uint64_t addr, uint64_t size, struct live_site *site)
{
	/* A block that is still here has had its free lost, or its realloc is yet to return. */
	if (unlikely(map_find(&heap->blocks, addr)))
		live_heap_free(heap, writer, record, addr, UINT64_MAX);
	if (!heap->unused) {
		if (heap->pool.count >= UINT32_MAX ||
		    !vec_ensure(&heap->pool, heap->pool.count + 1))
			return false;
		heap->unused = (uint32_t)heap->pool.count;
	}
	struct map_entry *entry = map_insert(&heap->blocks, addr);
	if (!entry)
		return false;
	struct tracer_event event;
	event_begin(&event, record, EVENT_alloc);
	struct live_block *block = &heap->pool.items[heap->unused - 1];
	entry->value = heap->unused;
	heap->unused = block->segment;
	*block = (struct live_block){ size, record->time, site, event.cpu, heap->segment };
	site_change(heap, block, 1);

	event.alloc = (struct event_alloc){ site->stack, addr, size, heap->interval };
	writer_emit(writer, &event);
	return size < LARGE_BLOCK || map_insert(&heap->large, addr);
}

void live_site_flow(struct live_site *site, uint64_t size, double allocated, double kept)
{
	site->kept.allocs += kept;
	site->kept.bytes += kept * (double)size;
	if (allocated <= 0)
		return;
	site->min_size = site->allocated.allocs > 0 ? MIN(site->min_size, size) : size;
	site->max_size = site->allocated.allocs > 0 ? MAX(site->max_size, size) : size;
	site->allocated.allocs += allocated;
	site->allocated.bytes += allocated * (double)size;
}

/* Gives the whole number by which *told has to change, so that rounding never adds up. */
static uint64_t change_tell(double *told, double value)
{
	uint64_t change = rounded(value) - rounded(*told);
	*told = (double)rounded(value);
	return change;
}

void live_heap_emit_flows(struct live_heap *heap, struct writer *writer, const struct record *place)
{
	map_for_each(&heap->sites, entry) {
		struct live_site *site = entry->pointer;
		if (!site)
			continue;
		struct tracer_event event;
		event_begin(&event, place, EVENT_heap_flow);
		struct event_heap_flow *flow = &event.heap_flow;
		*flow = (struct event_heap_flow){
			.stack = site->stack,
			.allocs = rounded(site->allocated.allocs),
			.bytes = rounded(site->allocated.bytes),
			.live_allocs = change_tell(&site->kept_told.allocs, site->kept.allocs),
			.live_bytes = change_tell(&site->kept_told.bytes, site->kept.bytes),
			.min_size = site->min_size,
			.max_size = site->max_size,
		};
		site->allocated = (struct heap_sums){ 0 };
		if (flow->allocs || flow->bytes || flow->live_allocs || flow->live_bytes)
			writer_emit(writer, &event);
	}
}

void live_heap_flag(struct live_heap *heap, struct writer *writer, const struct record *place,
		    unsigned flag)
{
	if (heap->start.flags & flag)
		return;
	heap->start.flags |= flag;
	struct tracer_event event;
	event_begin(&event, place, EVENT_heap_start);
	event.heap_start = heap->start;
	event.heap_start.prior_bytes = 0; /* Readers add them up. */
	writer_emit(writer, &event);
}

struct heap_sums live_heap_followed(const struct live_heap *heap)
{
	struct heap_sums sums = { 0 };
	map_for_each(&heap->sites, entry) {
		const struct live_site *site = entry->pointer;
		sums.allocs += site && site->blocks ? site->allocs : 0;
		sums.bytes += site && site->blocks ? site->bytes : 0;
	}
	return sums;
}

struct heap_sums live_heap_kept(const struct live_heap *heap)
{
	struct heap_sums sums = { 0 };
	map_for_each(&heap->sites, entry) {
		const struct live_site *site = entry->pointer;
		sums.allocs += site ? site->kept.allocs : 0;
		sums.bytes += site ? site->kept.bytes : 0;
	}
	return sums;
}

void live_heap_scale_kept(struct live_heap *heap, double share)
{
	map_for_each(&heap->sites, entry) {
		struct live_site *site = entry->pointer;
		if (site)
			site->kept = (struct heap_sums){ share * site->kept.allocs,
							 share * site->kept.bytes };
	}
}

bool live_heap_release(struct live_heap *heap, struct writer *writer, const struct record *place,
		       double share)
{
	scoped_vec VEC(uint64_t) addresses = { 0 };
	map_for_each(&heap->blocks, entry) {
		const struct live_block *block = &heap->pool.items[entry->value - 1];
		if (!vec_push(&addresses, entry->key))
			return false;
		live_site_flow(block->site, block->size, 0,
			       share * heap_weight(block->size, heap->interval));
	}
	vec_for_each(&addresses, addr)
		live_heap_free(heap, writer, place, *addr, UINT64_MAX);
	return true;
}

static bool site_is_live(const struct live_site *site)
{
	return site->blocks || site->kept_told.allocs > 0 || site->kept_told.bytes > 0;
}

/* Keeps the sites that have blocks, under their new ids. Old ids that differ give new ones that do.
 */
static bool sites_carry(struct live_heap *heap, struct encoder *encoder)
{
	struct map kept = { 0 };
	bool done = true;
	map_for_each(&heap->sites, old) {
		struct live_site *site = old->pointer;
		if (!site || !(site_is_live(site) || site->pins)) {
			free(site);
			continue;
		}
		site->stack = encoder_carry_stack(encoder, site->stack);
		struct map_entry *entry = map_insert(&kept, site->stack);
		done &= entry != NULL;
		if (entry)
			entry->pointer = site;
	}
	map_deinit(&heap->sites);
	heap->sites = kept;
	return done;
}

bool live_heap_checkpoint(struct live_heap *heap, struct writer *writer, uint32_t tid,
			  uint64_t time)
{
	struct encoder *encoder = writer_encoder(writer);
	heap->segment++;
	if (!sites_carry(heap, encoder))
		return false;
	struct tracer_event event = {
		.time = time,
		.kind = EVENT_heap_start,
		.flags = EVENT_CHECKPOINT,
		.cpu = TRACER_NO_CPU,
		.pid = heap->pid,
		.tid = tid,
		.heap_start = heap->start,
	};
	encoder_add(encoder, &event);
	event.kind = EVENT_heap_live;
	map_for_each(&heap->sites, entry) {
		const struct live_site *site = entry->pointer;
		if (!site_is_live(site))
			continue;
		event.heap_live = (struct event_heap_live){
			.stack = site->stack,
			.allocs = rounded(site->allocs + site->kept_told.allocs),
			.bytes = rounded(site->bytes + site->kept_told.bytes),
		};
		encoder_add(encoder, &event);
	}
	map_for_each(&heap->large, entry) {
		const struct live_block *block =
			&heap->pool.items[map_find(&heap->blocks, entry->key)->value - 1];
		event.heap_live = (struct event_heap_live){
			.stack = block->site->stack,
			.addr = entry->key,
			.size = block->size,
		};
		encoder_add(encoder, &event);
	}
	return true;
}

void live_heap_deinit(struct live_heap *heap)
{
	map_for_each(&heap->sites, entry)
		free(entry->pointer);
	map_deinit(&heap->sites);
	map_deinit(&heap->blocks);
	map_deinit(&heap->large);
	vec_deinit(&heap->pool);
}
