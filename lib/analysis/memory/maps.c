#include "analysis/memory/maps.h"

#include <sys/mman.h>

#include "reader/walk.h"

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
	uint32_t process, path;
	uint64_t start, end; /* The edge at which a heap or stack grows is 0. */
};

struct region {
	uint32_t pid, path, prot;
	uint64_t start, end, faults, major_faults;
};

struct regions {
	struct tracer_reader *reader;
	struct intern keys, paths;
	VEC(struct region) items; /* By key id - 1. */
};

static void regions_deinit(struct regions *regions)
{
	intern_deinit(&regions->keys);
	intern_deinit(&regions->paths);
	vec_deinit(&regions->items);
}

/* mapping is NULL for a fault outside every mapping. NULL when memory runs out. */
static struct region *region_of(struct regions *regions, const struct process *process,
				const struct mapping *mapping)
{
	const char *path = mapping ? mapping->object->path : "[unmapped]";
	struct region_key key = { process->index, intern_add(&regions->paths, path, strlen(path)) };
	if (mapping) {
		key.start = strcmp(path, "[stack]") != 0 ? mapping->start : 0;
		key.end = strcmp(path, "[heap]") != 0 ? mapping->end : 0;
	}
	uint32_t id = key.path ? intern_add(&regions->keys, &key, sizeof(key)) : 0;
	if (!id || !vec_ensure(&regions->items, id))
		return NULL;
	struct region *region = &regions->items.items[id - 1];
	region->pid = process->pid;
	region->path = key.path;
	if (mapping) {
		region->prot = mapping->prot;
		region->start = mapping->start;
		region->end = MAX(region->end, mapping->end);
	}
	return region;
}

static struct tracer_error *regions_add_all(struct regions *regions, const struct process *process)
{
	for (const struct mapping *mapping = process_next_mapping(process, 0); mapping;
	     mapping = process_next_mapping(process, mapping->end))
		if (!region_of(regions, process, mapping))
			return tracer_error_nomem();
	return NULL;
}

static struct tracer_error *regions_follow(void *arg, const struct tracer_event *event)
{
	struct regions *regions = arg;
	if (!event->task)
		return NULL;
	const struct process *process = event->task->process;
	if (event->kind != EVENT_fault)
		return process->threads ? NULL : regions_add_all(regions, process);

	struct region *region =
		region_of(regions, process, process_mapping(process, event->fault.addr));
	if (!region)
		return tracer_error_nomem();
	region->faults++;
	region->major_faults += event->fault.major != 0;
	return NULL;
}

static struct tracer_error *regions_add_living(struct regions *regions)
{
	scoped(map_deinit) struct map done = { 0 };
	map_for_each(&reader_model(regions->reader)->tasks, entry) {
		const struct task *task = entry->pointer;
		if (!reader_selects_task(regions->reader, task) ||
		    map_find(&done, task->process->index))
			continue;
		if (!map_insert(&done, task->process->index))
			return tracer_error_nomem();
		TRY(regions_add_all(regions, task->process));
	}
	return NULL;
}

struct tracer_error *maps_with_faults(struct tracer_reader *reader, struct rows *rows)
{
	scoped(regions_deinit) struct regions regions = { reader };
	TRY(events_for_each(reader,
			    KIND_BIT(EVENT_fault) | KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop),
			    regions_follow, &regions));
	TRY(regions_add_living(&regions));

	rows_init(rows, columns);
	vec_for_each(&regions.items, region) {
		char prot[] = { region->prot & PROT_READ ? 'r' : '-',
				region->prot & PROT_WRITE ? 'w' : '-',
				region->prot & PROT_EXEC ? 'x' : '-', 0 };
		rows_add(rows, cell_number(region->pid), cell_number(region->start),
			 cell_number(region->end), cell_number(region->end - region->start),
			 cell_text(prot), cell_number(region->faults),
			 cell_number(region->major_faults),
			 cell_text((const char *)intern_get(&regions.paths, region->path).data));
	}
	rows_sort(rows, "start");
	rows_sort(rows, "pid");
	return rows_error(rows);
}
