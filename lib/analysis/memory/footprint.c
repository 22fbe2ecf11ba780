#include "analysis/memory/footprint.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include "analysis/memory/rss_parts.h"
#include "analysis/memory/wrappers.h"
#include "base/map_owned.h"
#include "format/heap_weight.h"

#define LEAST_TOUCHES 4
/* Python's arenas have the first size from 3.10, and the second before. */
#define ARENA_SIZE MIB
#define OLD_ARENA_SIZE (256 * KIB)

static void footprint_destroy(struct footprint *footprint)
{
	if (!footprint)
		return;
	series_deinit(&footprint->private_bytes);
	series_deinit(&footprint->live_bytes);
	vec_deinit(&footprint->areas);
	map_deinit(&footprint->touches);
	map_deinit(&footprint->arenas);
	map_deinit(&footprint->sites);
	free(footprint);
}

void footprints_deinit(struct footprints *all)
{
	map_for_each(&all->processes, entry)
		footprint_destroy(entry->pointer);
	map_deinit(&all->processes);
	heap_state_deinit(&all->heap);
}

static struct tracer_error *footprint_show(struct footprints *all,
					   const struct footprint *footprint)
{
	return footprint->selected && footprint->counted.last.time
		       ? all->on_end(all->arg, all, footprint)
		       : NULL;
}

struct tracer_error *footprints_finish(struct footprints *all)
{
	map_for_each(&all->processes, entry)
		TRY(footprint_show(all, entry->pointer));
	return NULL;
}

static struct tracer_error *footprint_end(struct footprints *all, const struct tracer_event *event)
{
	struct footprint *footprint = map_get(&all->processes, event->pid);
	if (!footprint)
		return NULL;
	footprint->finished = event->kind == EVENT_exec ||
			      (event->kind == EVENT_exit && !WIFSIGNALED((int)event->exit.status));
	struct tracer_error *err = footprint_show(all, footprint);
	footprint_destroy(footprint);
	map_remove(&all->processes, event->pid);
	return err;
}

static void breakdowns_add(struct breakdowns *breakdowns, const struct breakdown *breakdown)
{
	if (!breakdowns->first.time)
		breakdowns->first = *breakdown;
	breakdowns->last = *breakdown;
}

static bool areas_keep(struct footprint *footprint, const struct tracer_event *event)
{
	struct cursor cur = cursor_of(event_bytes(event, event->resident.areas));
	footprint->flags = (unsigned)event->resident.flags;
	footprint->areas.count = 0;
	for (struct area area; area_take(&cur, &area);)
		if (area.kind < AREA_KIND_COUNT && !vec_push(&footprint->areas, area))
			return false;
	return true;
}

static bool on_reading(struct footprints *all, struct footprint *footprint,
		       const struct tracer_event *event)
{
	const struct tracer_reader *reader = all->heap.reader;
	const struct task *leader = model_task(reader_model(reader), event->pid);
	if (leader) {
		footprint->selected |= reader_selects_task(reader, leader);
		strncpy(footprint->comm, task_program(leader), COMM_SIZE - 1);
	}
	if (event->time < reader_from_ns(reader))
		return true;
	struct breakdown breakdown = breakdown_of_counters(event);
	breakdowns_add(&footprint->counted, &breakdown);
	/* A survey's time is a little late, which would bend the series. */
	if (!(event->resident.flags & RESIDENT_SURVEYED))
		return series_add(&footprint->private_bytes, event->time,
				  MIN(event->resident.private_bytes, RESIDENT_LIMIT)) &&
		       (!footprint->heap_followed ||
			series_add(&footprint->live_bytes, event->time,
				   MIN(rounded(footprint->live), RESIDENT_LIMIT)));
	if (!areas_keep(footprint, event))
		return false;
	breakdown_refine(&breakdown, footprint, &all->heap);
	breakdowns_add(&footprint->surveyed, &breakdown);
	return true;
}

/* Removes the keys from first up to last, by whichever is shorter: that range or the map. */
static bool keys_remove(struct map *map, uint64_t first, uint64_t last)
{
	if (first >= last || last - first <= map->capacity) {
		for (; first < last; first++)
			map_remove(map, first);
		return true;
	}
	scoped_vec VEC(uint64_t) gone = { 0 };
	map_for_each(map, entry)
		if (entry->key >= first && entry->key < last && !vec_push(&gone, entry->key))
			return false;
	vec_for_each(&gone, key)
		map_remove(map, *key);
	return true;
}

static bool pages_forget(struct footprint *footprint, uint64_t addr, uint64_t size)
{
	return keys_remove(&footprint->touches, addr / SMALLEST_PAGE_SIZE,
			   (addr + size) / SMALLEST_PAGE_SIZE);
}

static bool on_mmap(struct footprint *footprint, const struct event_mmap *call)
{
	if (call->op == MMAP_OP_BRK) {
		uint64_t old_end = footprint->heap_end;
		footprint->heap_end = call->addr;
		return old_end <= call->addr ||
		       pages_forget(footprint, call->addr, old_end - call->addr);
	}
	if (call->op == MMAP_OP_MREMAP)
		return call->addr == call->old_addr ||
		       pages_forget(footprint, call->old_addr, call->old_size);
	if (call->op == MMAP_OP_MUNMAP) {
		map_remove(&footprint->arenas, call->addr);
		return pages_forget(footprint, call->addr, call->size);
	}
	if (call->op != MMAP_OP_MMAP ||
	    (call->size != ARENA_SIZE && call->size != OLD_ARENA_SIZE) ||
	    call->flags != (MAP_PRIVATE | MAP_ANONYMOUS) || call->prot != (PROT_READ | PROT_WRITE))
		return true;
	struct map_entry *entry = map_insert(&footprint->arenas, call->addr);
	return entry && (entry->value = call->size);
}

static uint64_t touch_clock(const struct footprints *all, uint64_t time)
{
	uint64_t from = reader_from_ns(all->heap.reader);
	return MIN((MAX(time, from) - from) / MSEC, UINT32_MAX);
}

static bool on_touch(struct footprints *all, struct footprint *footprint,
		     const struct tracer_event *event)
{
	if (event->time < reader_from_ns(all->heap.reader) || !event->touch.stack)
		return true;
	struct map_entry *entry =
		map_insert(&footprint->touches, event->touch.addr / SMALLEST_PAGE_SIZE);
	if (entry)
		entry->value = touch_clock(all, event->time) << 32 | (uint32_t)event->touch.stack;
	return entry;
}

static struct tracer_error *on_heap(struct footprints *all, struct footprint *footprint,
				    const struct tracer_event *event)
{
	double before = all->heap.held_bytes;
	all->heap.last_site = NULL;
	TRY(heap_state_event(&all->heap, event));
	footprint->heap_followed = true;
	footprint->live += all->heap.held_bytes - before;
	if (event->kind == EVENT_heap_start)
		footprint->heap_flags |= (unsigned)event->heap_start.flags;
	/* What a checkpoint restates comes after this. */
	if (event->kind == EVENT_heap_start && (event->flags & EVENT_CHECKPOINT))
		footprint->live = 0;
	return !all->heap.last_site || map_insert(&footprint->sites, all->heap.last_site->stack)
		       ? NULL
		       : tracer_error_nomem();
}

struct tracer_error *footprints_event(struct footprints *all, const struct tracer_event *event)
{
	if (event->kind == EVENT_exec || event_ends_process(event)) {
		TRY(footprint_end(all, event));
		TRY(heap_state_event(&all->heap, event));
	}
	if (event->kind == EVENT_exit || event->kind == EVENT_drop ||
	    !model_process(reader_model(all->heap.reader), event->pid))
		return NULL;
	struct footprint *footprint =
		map_get_zeroed(&all->processes, event->pid, sizeof(*footprint));
	if (!footprint)
		return tracer_error_nomem();
	footprint->pid = event->pid;
	footprint->from_exec |= event->kind == EVENT_exec;
	if (!footprint->selected && event->task)
		footprint->selected = reader_selects_task(all->heap.reader, event->task);
	if (KIND_BIT(event->kind) & HEAP_KINDS)
		return on_heap(all, footprint, event);
	bool done = event->kind == EVENT_resident ? on_reading(all, footprint, event)
		    : event->kind == EVENT_touch  ? on_touch(all, footprint, event)
		    : event->kind == EVENT_mmap	  ? on_mmap(footprint, &event->mmap)
						  : true;
	return done ? NULL : tracer_error_nomem();
}

/* Surveys are rarer than the counters, so they serve only if they span most of the same time. */
bool footprint_is_surveyed(const struct footprint *footprint)
{
	const struct breakdowns *surveyed = &footprint->surveyed, *counted = &footprint->counted;
	return surveyed->last.time && surveyed->last.time - surveyed->first.time >=
					      (counted->last.time - counted->first.time) / 2;
}

const struct breakdowns *footprint_breakdowns(const struct footprint *footprint)
{
	return footprint_is_surveyed(footprint) ? &footprint->surveyed : &footprint->counted;
}

bool footprint_is_managed(const struct footprints *all, const struct footprint *footprint)
{
	if (footprint->surveyed.last.bytes[PART_MANAGED] || (footprint->flags & RESIDENT_JAVA))
		return true;
	map_for_each(&footprint->touches, entry)
		code_for_each(all->heap.reader, (uint32_t)entry->value, code) {
			enum runtime_id runtime = frame_flags_runtime(code.frame->flags);
			if (runtime == RUNTIME_GO || runtime == RUNTIME_JVM ||
			    runtime == RUNTIME_V8)
				return true;
		}
	return false;
}

uint32_t footprint_toucher(const struct footprints *all, const struct footprint *footprint,
			   enum rss_part part, uint64_t since)
{
	const struct tracer_reader *reader = all->heap.reader;
	scoped(map_deinit) struct map counts = { 0 };
	uint64_t total = 0, most = 0;
	uint32_t best = 0;
	map_for_each(&footprint->touches, touch) {
		if (touch->value >> 32 < touch_clock(all, since) ||
		    (part != PART_COUNT &&
		     part != footprint_part_at(footprint, touch->key * SMALLEST_PAGE_SIZE)))
			continue;
		uint32_t stack = (uint32_t)touch->value;
		struct code code = code_of_allocation(reader, stack);
		struct map_entry *count =
			code.stack ? map_insert(&counts, code_identity(code)) : NULL;
		total++;
		if (count && ++count->value > most) {
			most = count->value;
			best = stack;
		}
	}
	return most >= LEAST_TOUCHES && most > total / 2 ? best : 0;
}

const struct heap_site *footprint_growing_site(const struct footprints *all,
					       const struct footprint *footprint)
{
	const struct heap_site *best = NULL;
	double most = 0;
	vec_for_each(&all->heap.sites, site) {
		double growth = map_find(&footprint->sites, (*site)->stack)
					? heap_site_growth(&all->heap, *site)
					: 0;
		if (growth > most) {
			most = growth;
			best = *site;
		}
	}
	return best;
}
