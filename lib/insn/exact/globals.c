#include "insn/exact/globals.h"

#include "base/cursor.h"

struct table {
	struct buf attachment; /* The names point into it. */
	VEC(struct exact_global) globals;
};

struct placement {
	uint64_t start, size;
	const struct table *table;
};

struct placements {
	VEC(struct placement) by_start; /* They do not overlap. */
};

static void table_destroy(struct table *table)
{
	if (!table)
		return;
	buf_deinit(&table->attachment);
	vec_deinit(&table->globals);
	free(table);
}

void exact_globals_deinit(struct exact_globals *globals)
{
	map_for_each(&globals->tables, entry)
		table_destroy(entry->pointer);
	map_for_each(&globals->processes, entry) {
		struct placements *placements = entry->pointer;
		if (placements)
			vec_deinit(&placements->by_start);
		free(placements);
	}
	map_deinit(&globals->tables);
	map_deinit(&globals->processes);
}

static const char *cursor_string(struct cursor *cur)
{
	struct bytes text = cursor_sized(cur);
	cur->failed |= !text.size || text.data[text.size - 1];
	return (const char *)text.data;
}

/* A damaged attachment costs only the names. */
static struct tracer_error *table_load(struct table *table, struct tracer_reader *reader,
				       uint64_t key)
{
	tracer_error_destroy(reader_attachment(reader, key, &table->attachment));
	struct cursor cur = cursor_of(buf_bytes(&table->attachment));
	struct exact_global global = { .object = cursor_string(&cur) };
	while (cursor_left(&cur) && !cur.failed) {
		global.offset += cursor_varint(&cur);
		global.size = cursor_varint(&cur);
		global.name = cursor_string(&cur);
		if (!cur.failed && !vec_push(&table->globals, global))
			return tracer_error_nomem();
	}
	return NULL;
}

/* The index of the first placement that ends above addr. */
static size_t placement_search(const struct placements *placements, uint64_t addr)
{
	size_t low = 0, high = placements->by_start.count;
	while (low < high) {
		const struct placement *middle = &placements->by_start.items[(low + high) / 2];
		if (middle->start + middle->size > addr)
			high = (low + high) / 2;
		else
			low = (low + high) / 2 + 1;
	}
	return low;
}

/* Replaces those that it overlaps. */
static bool placement_add(struct placements *placements, struct placement placement)
{
	size_t count = placements->by_start.count;
	if (!vec_reserve(&placements->by_start, count + 1))
		return false;
	struct placement *items = placements->by_start.items;
	size_t first = placement_search(placements, placement.start), end = first;
	while (end < count && items[end].start < placement.start + placement.size)
		end++;
	memmove(&items[first + 1], &items[end], (count - end) * sizeof(*items));
	items[first] = placement;
	placements->by_start.count = first + 1 + count - end;
	return true;
}

/* The zeroed object of that size which the map holds under the key. */
static void *map_ensure(struct map *map, uint64_t key, size_t size)
{
	struct map_entry *entry = map_insert(map, key);
	if (entry && !entry->pointer)
		entry->pointer = calloc(1, size);
	return entry ? entry->pointer : NULL;
}

struct tracer_error *exact_globals_event(struct exact_globals *globals,
					 struct tracer_reader *reader,
					 const struct tracer_event *event)
{
	if (event->kind != EVENT_insn_globals || !event->task)
		return NULL;
	const struct event_insn_globals *fields = &event->insn_globals;
	bool known = map_get(&globals->tables, fields->attachment);
	struct table *table = map_ensure(&globals->tables, fields->attachment, sizeof(*table));
	struct placements *placements =
		map_ensure(&globals->processes, event->task->process->index, sizeof(*placements));
	if (!table || !placements ||
	    !placement_add(placements, (struct placement){ fields->addr, fields->size, table }))
		return tracer_error_nomem();
	return known || !fields->attachment ? NULL : table_load(table, reader, fields->attachment);
}

const struct exact_global *exact_globals_find(const struct exact_globals *globals,
					      const struct process *process, uint64_t addr)
{
	const struct placements *placements = map_get(&globals->processes, process->index);
	size_t index = placements ? placement_search(placements, addr) : 0;
	if (!placements || index == placements->by_start.count ||
	    addr < placements->by_start.items[index].start)
		return NULL;

	const struct table *table = placements->by_start.items[index].table;
	uint64_t offset = addr - placements->by_start.items[index].start;
	size_t low = 0, high = table->globals.count;
	while (low < high) {
		if (table->globals.items[(low + high) / 2].offset > offset)
			high = (low + high) / 2;
		else
			low = (low + high) / 2 + 1;
	}
	const struct exact_global *global = low ? &table->globals.items[low - 1] : NULL;
	return global && offset - global->offset < global->size ? global : NULL;
}
