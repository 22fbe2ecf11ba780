#include "analysis/latency/stack_weights.h"

bool stack_weights_add(struct map *weights, uint32_t stack, uint64_t weight)
{
	if (!stack || !weight)
		return true;
	struct map_entry *entry = map_insert(weights, stack);
	if (entry)
		entry->value += weight;
	return entry != NULL;
}

struct tracer_error *stack_weights_dominant(const struct map *weights,
					    const struct tracer_reader *reader, uint32_t *ret)
{
	scoped(map_deinit) struct map inclusive = { 0 };
	map_for_each(weights, entry)
		for (uint32_t at = (uint32_t)entry->key; at; at = reader_stack(reader, at).callers)
			if (!stack_weights_add(&inclusive, at, entry->value))
				return tracer_error_nomem();

	scoped(map_deinit) struct map heaviest_callee = { 0 };
	map_for_each(&inclusive, entry) {
		uint32_t callers = reader_stack(reader, (uint32_t)entry->key).callers;
		struct map_entry *best = map_insert(&heaviest_callee, callers);
		if (!best)
			return tracer_error_nomem();
		if (!best->value || entry->value > map_find(&inclusive, best->value)->value)
			best->value = entry->key;
	}

	uint32_t stack = 0;
	for (const struct map_entry *next; (next = map_find(&heaviest_callee, stack));) {
		const struct map_entry *own = map_find(weights, stack);
		if (own && own->value >= map_find(&inclusive, next->value)->value)
			break;
		stack = (uint32_t)next->value;
	}
	*ret = stack;
	return NULL;
}
