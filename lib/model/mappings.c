#include "model/mappings.h"

#include <search.h>
#include <sys/mman.h>

#include "base/util.h"

/* A search key: a range, and the lowest mapping above it that the search passed. */
struct probe {
	struct mapping range;
	const struct mapping *above;
};

static int compare_ranges(const void *left, const void *right)
{
	const struct mapping *a = left, *b = right;
	return a->end <= b->start ? -1 : a->start >= b->end;
}

static int compare_probe(const void *key, const void *node)
{
	int order = compare_ranges(key, node);
	if (order < 0)
		((struct probe *)key)->above = node;
	return order;
}

const struct mapping *process_next_mapping(const struct process *process, uint64_t addr)
{
	if (addr == UINT64_MAX)
		return NULL;
	struct probe probe = { .range = { .start = addr, .end = addr + 1 } };
	struct mapping **found = tfind(&probe, &process->mappings, compare_probe);
	return found ? *found : probe.above;
}

const struct mapping *process_mapping(const struct process *process, uint64_t addr)
{
	const struct mapping *mapping = process_next_mapping(process, addr);
	return mapping && mapping->start <= addr ? mapping : NULL;
}

static void mapping_free(void *mapping)
{
	object_put(((struct mapping *)mapping)->object);
	free(mapping);
}

static bool add_to_gap(struct process *process, const struct mapping *mapping)
{
	struct mapping *copy = malloc(sizeof(*copy));
	if (!copy)
		return false;
	*copy = *mapping;
	if (!tsearch(copy, &process->mappings, compare_ranges)) {
		free(copy);
		return false;
	}
	object_get(copy->object);
	process->code_revision += !!(copy->prot & PROT_EXEC);
	return true;
}

static void cut_front(struct mapping *mapping, uint64_t start)
{
	mapping->offset += start - mapping->start;
	mapping->start = start;
}

bool mappings_remove(struct process *process, uint64_t start, uint64_t end, uint64_t until)
{
	for (uint64_t next = start; next < end;) {
		struct mapping *mapping = (struct mapping *)process_next_mapping(process, next);
		if (!mapping || mapping->start >= end)
			break;
		next = mapping->end;
		if (mapping->since > until)
			continue;
		process->code_revision += !!(mapping->prot & PROT_EXEC);
		if (mapping->start < start) {
			struct mapping rest = *mapping;
			mapping->end = start;
			if (rest.end > end) {
				cut_front(&rest, end);
				return add_to_gap(process, &rest);
			}
		} else if (mapping->end > end) {
			cut_front(mapping, end);
		} else {
			tdelete(mapping, &process->mappings, compare_ranges);
			mapping_free(mapping);
		}
	}
	return true;
}

bool mappings_insert(struct process *process, const struct mapping *mapping)
{
	if (mapping->end <= mapping->start)
		return true;
	return mappings_remove(process, mapping->start, mapping->end, UINT64_MAX) &&
	       add_to_gap(process, mapping);
}

bool mappings_copy(struct process *to, const struct process *from, uint64_t since)
{
	for (const struct mapping *mapping = process_next_mapping(from, 0); mapping;
	     mapping = process_next_mapping(from, mapping->end))
		if (mapping->since >= since && !add_to_gap(to, mapping))
			return false;
	return true;
}

void mappings_clear(struct process *process)
{
	tdestroy(process->mappings, mapping_free);
	process->mappings = NULL;
	process->code_revision++;
}
