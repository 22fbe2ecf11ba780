#include "analysis/memory/rss_parts.h"

#include "format/heap_weight.h"

#define LARGEST_PYTHON_OBJECT 512 /* It leaves larger ones to malloc. */

const char *const rss_part_names[PART_COUNT] = {
	[PART_MALLOC_LIVE] = "malloc live",
	[PART_MALLOC_FREE] = "malloc free",
	[PART_MALLOC] = "malloc",
	[PART_PYTHON] = "python objects",
	[PART_MANAGED] = "managed heap",
	[PART_CODE] = "generated code",
	[PART_STACKS] = "stacks",
	[PART_OTHER] = "other anonymous",
	[PART_FILES] = "files",
	[PART_SHARED] = "shared",
};

static const enum rss_part area_parts[AREA_KIND_COUNT] = {
	[AREA_OTHER] = PART_OTHER,     [AREA_MALLOC] = PART_MALLOC, [AREA_STACKS] = PART_STACKS,
	[AREA_MANAGED] = PART_MANAGED, [AREA_CODE] = PART_CODE,
};

struct breakdown breakdown_of_counters(const struct tracer_event *event)
{
	struct breakdown breakdown = { event->time };
	breakdown.bytes[PART_OTHER] = MIN(event->resident.anonymous_bytes, RESIDENT_LIMIT);
	breakdown.bytes[PART_FILES] = MIN(event->resident.file_bytes, RESIDENT_LIMIT);
	breakdown.bytes[PART_SHARED] = MIN(event->resident.shared_bytes, RESIDENT_LIMIT);
	return breakdown;
}

static int area_compare(const void *key, const void *item)
{
	uint64_t addr = *(const uint64_t *)key;
	const struct area *area = item;
	return addr < area->start ? -1 : addr >= area->end;
}

static enum rss_part area_part_at(const struct footprint *footprint, uint64_t addr)
{
	const struct area *area = footprint->areas.count ? bsearch(&addr, footprint->areas.items,
								   footprint->areas.count,
								   sizeof(*area), area_compare)
							 : NULL;
	return area ? area_parts[area->kind] : PART_OTHER;
}

enum rss_part footprint_part_at(const struct footprint *footprint, uint64_t addr)
{
	enum rss_part part = area_part_at(footprint, addr);
	if (part != PART_OTHER || !(footprint->flags & RESIDENT_PYTHON))
		return part;
	/* An arena is aligned to no more than a page. */
	addr -= addr % SMALLEST_PAGE_SIZE;
	for (uint64_t offset = 0; offset < MIB; offset += SMALLEST_PAGE_SIZE) {
		const struct map_entry *arena = map_find(&footprint->arenas, addr - offset);
		if (arena)
			return offset < arena->value ? PART_PYTHON : PART_OTHER;
	}
	return PART_OTHER;
}

enum rss_part footprint_part_of_block(const struct footprint *footprint, uint64_t size)
{
	return (footprint->flags & RESIDENT_PYTHON) && size <= LARGEST_PYTHON_OBJECT
		       ? PART_PYTHON
		       : PART_MALLOC_LIVE;
}

/* No part can give more than it has, so the sum stays the kernel's. */
static void move(struct breakdown *breakdown, enum rss_part from, enum rss_part to, uint64_t bytes)
{
	bytes = MIN(bytes, breakdown->bytes[from]);
	breakdown->bytes[from] -= bytes;
	breakdown->bytes[to] += bytes;
}

/* The live blocks that are outside malloc's areas. */
struct strays {
	double python, mapped;
};

static struct strays strays_sum(const struct footprint *footprint, const struct heap_state *heap)
{
	struct strays strays = { 0 };
	const struct map *blocks = heap_state_blocks(heap, footprint->pid);
	if (!blocks)
		return strays;
	map_for_each(blocks, entry) {
		const struct heap_block *block = entry->pointer;
		if (area_part_at(footprint, block->addr) == PART_MALLOC)
			continue;
		bool is_object = footprint_part_of_block(footprint, block->size) == PART_PYTHON;
		double weight = block->weight > 0 ? block->weight
						  : heap_weight(block->size, heap->interval);
		*(is_object ? &strays.python : &strays.mapped) += weight * (double)block->size;
	}
	return strays;
}

void breakdown_refine(struct breakdown *breakdown, struct footprint *footprint,
		      const struct heap_state *heap)
{
	vec_for_each(&footprint->areas, area)
		move(breakdown, PART_OTHER, area_parts[area->kind], area->resident);
	struct strays strays = strays_sum(footprint, heap);
	/* Python maps an arena only when the others are full, so all but one are resident. */
	uint64_t arenas = 0;
	if (footprint->flags & RESIDENT_PYTHON)
		map_for_each(&footprint->arenas, arena)
			arenas += arena->value;
	move(breakdown, PART_OTHER, PART_PYTHON, arenas ?: rounded(strays.python));
	if (!footprint->heap_followed || footprint->heap_flags)
		return;
	move(breakdown, PART_OTHER, PART_MALLOC_LIVE, rounded(strays.mapped));
	move(breakdown, PART_MALLOC, PART_MALLOC_LIVE,
	     rounded(footprint->live - strays.python - strays.mapped));
	/* Blocks from before the attach or the fork are unknown, and so are their frees. */
	uint64_t rest = breakdown->bytes[PART_MALLOC];
	if (!footprint->has_untold && !footprint->from_exec)
		footprint->untold_malloc = rest;
	footprint->has_untold = true;
	move(breakdown, PART_MALLOC, PART_MALLOC_FREE, rest - MIN(rest, footprint->untold_malloc));
}
