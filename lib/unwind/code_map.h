/*
 * What is at a process's code addresses: the object, and the rule for unwinding. All the unwinders
 * of a model share one, from any thread, while the model stays as it is.
 */
#pragma once

#include "base/util.h"
#include "model/model.h"
#include "symbols/inspector.h"
#include "unwind/rule_cache.h"

struct code_place {
	struct object *object; /* NULL where nothing is mapped. */
	uint64_t offset;       /* In its file; the address where there is none. */
	bool executable, in_file;
};

struct code_map;

/* Borrows the inspector, which others may use only while no thread is in here. */
struct tracer_error *code_map_create(struct inspector *inspector, struct code_map **ret);
void code_map_destroy(struct code_map *map); /* Accepts NULL. */

struct code_place code_map_locate(struct code_map *map, const struct process *process,
				  uint64_t address);
/* For a place in a file. False if that cannot be read. */
bool code_map_rule(struct code_map *map, const struct code_place *place, struct code_rule *ret);

/*
 * These two are for when no thread is walking, and end what was found before. The first forgets the
 * objects that were not asked for since its last call. The second acts only if the map is too
 * large.
 */
void code_map_trim(struct code_map *map);
void code_map_limit(struct code_map *map);
/* Changes whenever they have acted. */
uint64_t code_map_era(const struct code_map *map);
