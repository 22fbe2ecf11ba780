#include "analysis/memory/maps.h"

#include <sys/mman.h>

#include "base/map_owned.h"
#include "query/walk.h"

static const struct column columns[] = {
	{ "pid", "PID", CELL_ID },
	{ "start", "Start", CELL_ADDRESS },
	{ "end", "End", CELL_ADDRESS },
	{ "size", "Size", CELL_BYTES },
	{ "prot", "Prot", CELL_TEXT },
	{ "faults", "Faults", CELL_COUNT },
	{ "major_faults", "Major", CELL_COUNT },
	{ "object", "Object", CELL_TEXT },
	{ 0 },
};

struct region_key {
	uint64_t path;
	uint64_t start, end; /* The edge at which a heap or stack grows is 0. */
};

struct region {
	uint32_t path, prot;
	uint64_t start, end, faults, major_faults;
};

/* One process's. */
struct regions {
	uint32_t pid, index;
	struct map positions; /* In items, plus 1, by the hash of a key. */
	VEC(struct region) items;
	VEC(struct region_key) keys;
	/* Faults come in runs: the range of the last one's mapping, and its region. */
	uint64_t last_revision, last_start, last_end;
	struct region *last;
};

struct maps {
	struct tracer_reader *reader;
	struct rows *rows;
	struct intern paths;
	struct map processes; /* By pid: struct regions. */
};

static void regions_clear(struct regions *regions)
{
	map_deinit(&regions->positions);
	vec_deinit(&regions->items);
	vec_deinit(&regions->keys);
	regions->last = NULL;
}

static void maps_deinit(struct maps *maps)
{
	map_for_each(&maps->processes, entry)
		regions_clear(entry->pointer);
	map_free_all(&maps->processes);
	intern_deinit(&maps->paths);
}

/* Turns the regions into rows. */
static void regions_flush(struct maps *maps, struct regions *regions)
{
	vec_for_each(&regions->items, region) {
		char prot[] = { region->prot & PROT_READ ? 'r' : '-',
				region->prot & PROT_WRITE ? 'w' : '-',
				region->prot & PROT_EXEC ? 'x' : '-', 0 };
		rows_add(maps->rows, cell_number(regions->pid), cell_number(region->start),
			 cell_number(region->end), cell_number(region->end - region->start),
			 cell_text(prot), cell_number(region->faults),
			 cell_number(region->major_faults),
			 cell_text((const char *)intern_get(&maps->paths, region->path).data));
	}
	regions_clear(regions);
}

/* NULL when memory runs out, as with the next two. */
static struct regions *regions_of(struct maps *maps, const struct process *process)
{
	struct regions *regions = map_get_zeroed(&maps->processes, process->pid, sizeof(*regions));
	if (!regions)
		return NULL;
	if (regions->index != process->index)
		regions_flush(maps, regions);
	regions->pid = process->pid;
	regions->index = process->index;
	return regions;
}

static struct region *region_at(struct regions *regions, struct region_key key)
{
	for (uint64_t hash = hash_number(hash_number(key.start) + key.end) + key.path;; hash++) {
		struct map_entry *position = map_insert(&regions->positions, hash);
		if (!position)
			return NULL;
		if (!position->value) {
			if (!vec_push(&regions->keys, key) ||
			    !vec_ensure(&regions->items, regions->keys.count))
				return NULL;
			position->value = regions->keys.count;
		}
		if (!memcmp(&regions->keys.items[position->value - 1], &key, sizeof(key)))
			return &regions->items.items[position->value - 1];
	}
}

/* mapping is NULL for a fault outside every mapping. */
static struct region *region_of(struct maps *maps, struct regions *regions,
				const struct mapping *mapping)
{
	const char *path = mapping ? mapping->object->path : "[unmapped]";
	struct region_key key = { intern_add(&maps->paths, path, strlen(path)) };
	if (mapping) {
		key.start = strcmp(path, "[stack]") != 0 ? mapping->start : 0;
		key.end = strcmp(path, "[heap]") != 0 ? mapping->end : 0;
	}
	struct region *region = regions->last = key.path ? region_at(regions, key) : NULL;
	if (!region)
		return NULL;
	region->path = (uint32_t)key.path;
	regions->last_start = mapping ? mapping->start : 0;
	regions->last_end = mapping ? mapping->end : 0;
	if (mapping) {
		region->prot = mapping->prot;
		region->start = mapping->start;
		region->end = MAX(region->end, mapping->end);
	}
	return region;
}

/* Adds the mappings that had no fault, and is done with the process. */
static struct tracer_error *process_end(struct maps *maps, const struct process *process)
{
	struct regions *regions = regions_of(maps, process);
	if (!regions)
		return tracer_error_nomem();
	for (const struct mapping *mapping = process_next_mapping(process, 0); mapping;
	     mapping = process_next_mapping(process, mapping->end))
		if (!region_of(maps, regions, mapping))
			return tracer_error_nomem();
	regions_flush(maps, regions);
	map_remove(&maps->processes, process->pid);
	free(regions);
	return NULL;
}

static struct tracer_error *maps_follow(void *arg, const struct tracer_event *event)
{
	struct maps *maps = arg;
	if (!event->task)
		return NULL;
	const struct process *process = event->task->process;
	if (event_ends_process(event))
		return process_end(maps, process);
	if (event->kind != EVENT_fault)
		return NULL;

	struct regions *regions = regions_of(maps, process);
	if (!regions)
		return tracer_error_nomem();
	uint64_t addr = event->fault.addr;
	bool same = regions->last && regions->last_revision == process->revision &&
		    addr >= regions->last_start && addr < regions->last_end;
	if (!same && !region_of(maps, regions, process_mapping(process, addr)))
		return tracer_error_nomem();
	regions->last_revision = process->revision;
	regions->last->faults++;
	regions->last->major_faults += event->fault.major != 0;
	return NULL;
}

static struct tracer_error *living_end(struct maps *maps)
{
	scoped(map_deinit) struct map done = { 0 };
	map_for_each(&reader_model(maps->reader)->tasks, entry) {
		const struct task *task = entry->pointer;
		/* The model keeps the last one to exit. */
		if (task->state == TASK_GONE || !reader_selects_task(maps->reader, task) ||
		    map_find(&done, task->process->index))
			continue;
		if (!map_insert(&done, task->process->index))
			return tracer_error_nomem();
		TRY(process_end(maps, task->process));
	}
	map_for_each(&maps->processes, entry)
		regions_flush(maps, entry->pointer);
	return NULL;
}

struct tracer_error *maps_with_faults(struct tracer_reader *reader, enum maps_order order,
				      struct rows *rows)
{
	static const char *const orders[][4] = {
		[MAPS_BY_PID] = { "pid", "start" },
		[MAPS_BY_FAULTS] = { "faults", "pid", "start" },
		[MAPS_BY_SIZE] = { "size", "pid", "start" },
	};
	scoped(maps_deinit) struct maps maps = { reader, rows };
	rows_init(rows, columns);
	rows_order(rows, orders[order]);
	reader_keep_only(reader, KEEP_MAPPINGS);
	TRY(events_for_each(reader,
			    KIND_BIT(EVENT_fault) | KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop),
			    maps_follow, &maps));
	TRY(living_end(&maps));
	rows_settle(rows);
	return rows_error(rows);
}
