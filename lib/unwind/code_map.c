#include "unwind/code_map.h"

#include <pthread.h>
#include <sys/mman.h>

#define RULES_SIZE_LIMIT (64 * MIB)
#define MOVED_PIECE_LIMIT 8
#define NOT_MOVED UINT64_MAX

struct code_map {
	pthread_mutex_t lock;
	struct rule_cache rules;
	struct map perf_maps; /* Objects, by the index of their process. */
	struct map moved;     /* File offsets of anonymous mappings, or NOT_MOVED. */
	uint64_t era;
};

static struct object *perf_map_of(struct code_map *map, const struct process *process)
{
	struct map_entry *entry = map_insert(&map->perf_maps, process->index);
	if (!entry || entry->pointer)
		return entry ? entry->pointer : NULL;
	struct object *object = perf_map_object(process->pid);
	if (object)
		object->generation = process->index;
	return entry->pointer = object;
}

/* The file's mapping that the anonymous one continues, if that has a program's header or code. */
static const struct mapping *file_before(const struct process *process,
					 const struct mapping *mapping)
{
	for (int i = 0; mapping && i < MOVED_PIECE_LIMIT && mapping->prot & PROT_EXEC &&
			path_is_anonymous(mapping->object->path);
	     i++)
		mapping = process_mapping(process, mapping->start - 1);
	bool fits =
		mapping && path_has_file(mapping->object->path) &&
		(mapping->prot & PROT_EXEC || (!mapping->offset && !(mapping->prot & PROT_WRITE)));
	return fits ? mapping : NULL;
}

/* Loaders for huge pages copy a program's text into anonymous memory at the same address. */
static bool locate_moved(struct code_map *map, const struct process *process,
			 const struct mapping *mapping, uint64_t address, struct code_place *ret)
{
	const struct mapping *file = file_before(process, mapping);
	if (!file)
		return false;
	uint64_t key = hash_number(hash_number(process->index) + mapping->start) ^ file->since;
	struct map_entry *entry = map_insert(&map->moved, key);
	uint64_t offset;
	if (entry && !entry->value)
		entry->value =
			inspector_code_offset(map->rules.inspector, file->object, file->offset,
					      mapping->start - file->start, &offset)
				? offset + 1
				: NOT_MOVED;
	if (!entry || entry->value == NOT_MOVED)
		return false;
	*ret = (struct code_place){ file->object, entry->value - 1 + address - mapping->start, true,
				    true };
	return true;
}

struct code_place code_map_locate(struct code_map *map, const struct process *process,
				  uint64_t address)
{
	const struct mapping *mapping = process_mapping(process, address);
	if (!mapping)
		return (struct code_place){ .offset = address };
	struct code_place place = { mapping->object, address, mapping->prot & PROT_EXEC,
				    path_has_file(mapping->object->path) };
	if (place.in_file) {
		place.offset = address - mapping->start + mapping->offset;
	} else if (place.executable && path_is_anonymous(mapping->object->path)) {
		pthread_mutex_lock(&map->lock);
		if (!locate_moved(map, process, mapping, address, &place))
			place.object = perf_map_of(map, process);
		pthread_mutex_unlock(&map->lock);
	}
	return place;
}

bool code_map_rule(struct code_map *map, const struct code_place *place, struct code_rule *ret)
{
	pthread_mutex_lock(&map->lock);
	bool found = rule_cache_find(&map->rules, place->object, place->offset, ret);
	pthread_mutex_unlock(&map->lock);
	return found;
}

void code_map_trim(struct code_map *map)
{
	map->era++;
	rule_cache_trim(&map->rules, false);
	map_for_each(&map->perf_maps, entry)
		object_put(entry->pointer);
	map_deinit(&map->perf_maps);
	map_deinit(&map->moved);
}

void code_map_limit(struct code_map *map)
{
	if (map->rules.size <= RULES_SIZE_LIMIT)
		return;
	map->era++;
	rule_cache_trim(&map->rules, true);
}

uint64_t code_map_era(const struct code_map *map)
{
	return map->era;
}

struct tracer_error *code_map_create(struct inspector *inspector, struct code_map **ret)
{
	if (!(*ret = malloc(sizeof(**ret))))
		return tracer_error_nomem();
	**ret = (struct code_map){ .lock = PTHREAD_MUTEX_INITIALIZER,
				   .rules.inspector = inspector };
	return NULL;
}

void code_map_destroy(struct code_map *map)
{
	if (!map)
		return;
	rule_cache_trim(&map->rules, true);
	code_map_trim(map);
	free(map);
}
