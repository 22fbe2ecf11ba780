#include "insn/pt/sideband.h"

#include <sys/mman.h>

#include "base/map_owned.h"
#include "base/util.h"
#include "insn/pt/events.h"
#include "insn/pt/search.h"

#define TSC_PACKET_BITS 56
#define LOOK_AHEAD_LIMIT 8

struct turn {
	uint64_t time; /* With in_tsc, a TSC value until pt_sideband_finish(). */
	uint32_t tid;
	bool out, in_tsc;
	uint64_t last_other; /* The time of the latest earlier turn of another thread, or 0. */
};

typedef VEC(struct turn) turn_list;
typedef VEC(struct pt_context) context_list;

static struct pt_object *object_of(struct pt_sideband *sideband, struct bytes path,
				   struct bytes build_id, const uint64_t identity[3])
{
	scoped(buf_deinit) struct buf key = { 0 };
	buf_put(&key, path.data, path.size);
	buf_put(&key, "", 1);
	buf_put(&key, identity, 3 * sizeof(*identity));
	buf_put(&key, build_id.data, MIN(build_id.size, BUILD_ID_MAX_SIZE));
	uint32_t id = key.failed ? 0 : intern_add(&sideband->object_keys, key.data, key.size);
	if (!id || !vec_ensure(&sideband->objects, id))
		return NULL;
	struct pt_object **slot = &sideband->objects.items[id - 1];
	if (!*slot && (*slot = calloc(1, sizeof(**slot))))
		(*slot)->path = (const char *)intern_get(&sideband->object_keys, id).data;
	return *slot;
}

static bool add_object(struct pt_sideband *sideband, const struct tracer_event *event)
{
	const struct event_pt_object *stored = &event->pt_object;
	struct pt_object *object = object_of(
		sideband, event_bytes(event, stored->path), event_bytes(event, stored->build_id),
		(uint64_t[]){ stored->device, stored->inode, stored->generation });
	if (!object)
		return false;
	object->key = stored->key;
	if (!strcmp(object->path, "[kernel]"))
		sideband->kernel = object;
	return true;
}

const struct pt_region *pt_space_region(const struct pt_space *space, uint64_t ip)
{
	if (!space || !space->regions.count)
		return NULL;
	const struct pt_region *region = item_at(&space->regions, start, ip);
	return ip >= region->start && ip < region->end ? region : NULL;
}

static bool overlap(const struct pt_region *a, const struct pt_region *b)
{
	return a->start < b->end && b->start < a->end;
}

/* Starts a space with what the region leaves of the newest one. */
static bool split_space(struct pt_process *process, const struct pt_region *region, uint64_t time)
{
	if (!vec_push(&process->spaces, (struct pt_space){ .since = time }))
		return false;
	struct pt_space *space = &process->spaces.items[process->spaces.count - 1];
	vec_for_each(&space[-1].regions, old) {
		struct pt_region below = *old, above = *old;
		below.end = MIN(old->end, region->start);
		above.start = MAX(old->start, region->end);
		above.offset += above.start - old->start;
		if ((below.start < below.end && !vec_push(&space->regions, below)) ||
		    (above.start < above.end && !vec_push(&space->regions, above)))
			return false;
	}
	return true;
}

static bool add_region(struct pt_process *process, struct pt_region region, uint64_t time)
{
	struct pt_space *space = &process->spaces.items[process->spaces.count - 1];
	size_t at = count_up_to(&space->regions, start, region.end - 1);
	const struct pt_region *old = at ? &space->regions.items[at - 1] : NULL;
	if (old && overlap(old, &region)) {
		if (old->object == region.object && old->start <= region.start &&
		    old->end >= region.end &&
		    old->start - old->offset == region.start - region.offset)
			return true;
		return split_space(process, &region, time) && add_region(process, region, time);
	}
	if (!vec_push(&space->regions, region))
		return false;
	struct pt_region *slot = &space->regions.items[at];
	memmove(slot + 1, slot, (space->regions.count - 1 - at) * sizeof(*slot));
	*slot = region;
	return true;
}

static bool add_mapping(struct pt_sideband *sideband, struct pt_process *process,
			const struct mapping *mapping, uint64_t time)
{
	/* No code is stored for anonymous memory, and a JIT can map it without end. */
	if (!mapping || !(mapping->prot & PROT_EXEC) || !strcmp(mapping->object->path, "[anon]"))
		return true;
	const struct object *file = mapping->object;
	struct pt_region region = {
		.start = mapping->start,
		.end = mapping->end,
		.offset = mapping->offset,
		.object = object_of(sideband, bytes_of_string(file->path),
				    (struct bytes){ file->build_id, file->build_id_size },
				    (uint64_t[]){ file->device, file->inode, file->generation }),
	};
	return region.object && add_region(process, region, time);
}

static struct pt_process *process_of(struct pt_sideband *sideband, const struct process *now)
{
	struct pt_process *process =
		map_get_zeroed(&sideband->processes, now->index, sizeof(*process));
	if (!process || process->spaces.count)
		return process;
	if (!vec_ensure(&process->spaces, 1))
		return NULL;
	for (const struct mapping *mapping = process_next_mapping(now, 0); mapping;
	     mapping = process_next_mapping(now, mapping->end))
		if (!add_mapping(sideband, process, mapping, 0))
			return NULL;
	return process;
}

static bool add_thread(struct pt_sideband *sideband, const struct tracer_event *event)
{
	const struct task *task = event->task;
	struct pt_process *process = process_of(sideband, task->process);
	context_list *contexts = map_get_zeroed(&sideband->threads, task->tid, sizeof(*contexts));
	if (!process || !contexts)
		return false;
	if (event->kind == EVENT_mapping &&
	    !add_mapping(sideband, process, process_mapping(task->process, event->mapping.start),
			 event->time))
		return false;
	sideband->nobody.task.index = MAX(sideband->nobody.task.index, task->index + 1);
	const struct pt_context *last =
		contexts->count ? &contexts->items[contexts->count - 1] : &sideband->nobody;
	if (last->process == process && last->task.index == task->index &&
	    !strcmp(last->task.comm, task->comm))
		return true;
	/* Data that is drained after its thread's exit makes the model invent a task. */
	if (last->process && event->kind == EVENT_pt_data)
		return true;
	struct pt_context context = { event->time, *task, process };
	context.task.process = &sideband->no_process;
	return vec_push(contexts, context);
}

static bool add_turn(struct pt_sideband *sideband, const struct tracer_event *event)
{
	turn_list *turns = map_get_zeroed(&sideband->cpus, event->cpu, sizeof(*turns));
	bool in_tsc = event->pt_switch.tsc && sideband->clocks.count;
	return turns && vec_push(turns, (struct turn){ in_tsc ? event->pt_switch.tsc : event->time,
						       event->tid, event->pt_switch.out, in_tsc });
}

struct tracer_error *pt_sideband_add(struct pt_sideband *sideband, const struct tracer_event *event)
{
	/* A thread's last switch follows its exit too. */
	bool gone = event->kind == EVENT_pt_switch && map_find(&sideband->threads, event->tid);
	bool added = !event->task || gone || add_thread(sideband, event);
	if (event->kind == EVENT_pt_config)
		sideband->config = event->pt_config;
	else if (event->kind == EVENT_pt_clock && event->pt_clock.shift < 64)
		added &= vec_push(&sideband->clocks,
				  (struct pt_clock){ event->time, event->pt_clock });
	else if (event->kind == EVENT_pt_switch)
		added &= add_turn(sideband, event);
	else if (event->kind == EVENT_pt_object)
		added &= add_object(sideband, event);
	return added ? NULL : tracer_error_nomem();
}

uint64_t pt_sideband_time(const struct pt_sideband *sideband, uint64_t tsc, uint64_t reference)
{
	if (!sideband->clocks.count || !tsc)
		return 0;
	if (reference) {
		int unknown = 64 - TSC_PACKET_BITS;
		tsc = reference + (uint64_t)((int64_t)((tsc - reference) << unknown) >> unknown);
	}
	uint64_t estimate = pt_clock_time(&sideband->clocks.items->rate, tsc);
	return pt_clock_time(&item_at(&sideband->clocks, since, estimate)->rate, tsc);
}

uint64_t pt_sideband_tsc(const struct pt_sideband *sideband, uint64_t time)
{
	if (!sideband->clocks.count)
		return 0;
	return pt_clock_tsc(&item_at(&sideband->clocks, since, time)->rate, time);
}

void pt_sideband_finish(struct pt_sideband *sideband)
{
	sideband->nobody.task.process = &sideband->no_process;
	sideband->has_fine_time =
		sideband->config.config >> PT_CONFIG_MTC & 1 && sideband->config.cpuid_15_ebx;
	map_for_each(&sideband->cpus, entry) {
		struct turn last = { 0 };
		vec_for_each((turn_list *)entry->pointer, turn) {
			if (turn->in_tsc)
				turn->time = pt_sideband_time(sideband, turn->time, 0);
			turn->time = MAX(last.time, turn->time);
			turn->last_other = turn->tid == last.tid ? last.last_other : last.time;
			last = *turn;
		}
	}
}

uint32_t pt_sideband_running(const struct pt_sideband *sideband, uint32_t cpu, uint64_t time)
{
	const turn_list *turns = map_get(&sideband->cpus, cpu);
	if (!turns || !turns->count)
		return 0;
	const struct turn *turn = item_at(turns, time, time);
	/* The kernel starts PT for a thread before it records the switch to it. */
	if (turn->out && turn->time <= time && turn + 1 < turns->items + turns->count)
		turn++;
	return turn->tid;
}

uint64_t pt_sideband_first_switch(const struct pt_sideband *sideband, uint32_t cpu)
{
	const turn_list *turns = map_get(&sideband->cpus, cpu);
	return turns && turns->count ? turns->items->time : UINT64_MAX;
}

uint64_t pt_sideband_alone_since(const struct pt_sideband *sideband, uint32_t cpu, uint32_t tid,
				 uint64_t time)
{
	const turn_list *turns = map_get(&sideband->cpus, cpu);
	size_t count = turns ? count_up_to(turns, time, time) : 0;
	if (!count)
		return 0;
	const struct turn *turn = &turns->items[count - 1];
	return turn->tid == tid ? turn->last_other : turn->time;
}

const struct pt_context *pt_sideband_context(const struct pt_sideband *sideband, uint32_t tid,
					     uint64_t time)
{
	const context_list *contexts = map_get(&sideband->threads, tid);
	return contexts && contexts->count ? item_at(contexts, since, time) : &sideband->nobody;
}

const struct pt_space *pt_context_space(const struct pt_context *context, uint64_t time)
{
	return context->process ? item_at(&context->process->spaces, since, time) : NULL;
}

static const struct pt_space *space_at(const struct pt_sideband *sideband, uint32_t tid,
				       uint64_t time)
{
	return pt_context_space(pt_sideband_context(sideband, tid, time), time);
}

const struct pt_space *pt_sideband_sole_space(const struct pt_sideband *sideband, uint32_t cpu,
					      uint32_t tid, uint64_t from, uint64_t to)
{
	uint32_t first = tid ?: pt_sideband_running(sideband, cpu, from);
	uint32_t last = tid ?: pt_sideband_running(sideband, cpu, to);
	const struct pt_space *space = space_at(sideband, first, from);
	const turn_list *turns = tid ? NULL : map_get(&sideband->cpus, cpu);
	for (size_t i = turns ? count_up_to(turns, time, from) : 0;
	     turns && i < turns->count && turns->items[i].time <= to; i++) {
		const struct turn *turn = &turns->items[i];
		/* The idle task runs no user code. */
		if (turn->tid && space_at(sideband, turn->tid, turn->time) != space)
			return NULL;
	}
	return space_at(sideband, last, to) == space ? space : NULL;
}

/* When the thread next gets another context or space, or 0. */
static uint64_t next_change(const struct pt_sideband *sideband, uint32_t tid, uint64_t time)
{
	const context_list *contexts = map_get(&sideband->threads, tid);
	if (!contexts || !contexts->count)
		return 0;
	const struct pt_process *process = item_at(contexts, since, time)->process;
	size_t context = count_up_to(contexts, since, time);
	size_t space = count_up_to(&process->spaces, since, time);
	uint64_t next = context < contexts->count ? contexts->items[context].since : UINT64_MAX;
	if (space < process->spaces.count)
		next = MIN(next, process->spaces.items[space].since);
	return next == UINT64_MAX ? 0 : next;
}

uint64_t pt_sideband_code_time(const struct pt_sideband *sideband, uint32_t tid, uint64_t ip,
			       uint64_t time)
{
	uint64_t later = time;
	for (int i = 0; i < LOOK_AHEAD_LIMIT && later;
	     i++, later = next_change(sideband, tid, later)) {
		const struct pt_region *region =
			pt_space_region(space_at(sideband, tid, later), ip);
		if (region && region->object->code.ranges.count)
			return later;
	}
	return time;
}

bool pt_sideband_all(const struct pt_sideband *sideband,
		     bool (*condition)(void *arg, const struct task *task), void *arg)
{
	map_for_each(&sideband->threads, entry)
		vec_for_each((context_list *)entry->pointer, context)
			if (!condition(arg, &context->task))
				return false;
	return condition(arg, &sideband->nobody.task);
}

static void free_lists(struct map *map)
{
	map_for_each(map, entry)
		vec_release(entry->pointer);
	map_free_all(map);
}

void pt_sideband_deinit(struct pt_sideband *sideband)
{
	map_for_each(&sideband->processes, entry)
		vec_for_each(&((struct pt_process *)entry->pointer)->spaces, space)
			vec_deinit(&space->regions);
	free_lists(&sideband->processes);
	free_lists(&sideband->threads);
	free_lists(&sideband->cpus);
	vec_for_each(&sideband->objects, object) {
		if (*object)
			pt_code_deinit(&(*object)->code);
		free(*object);
	}
	vec_deinit(&sideband->objects);
	vec_deinit(&sideband->clocks);
	intern_deinit(&sideband->object_keys);
}
