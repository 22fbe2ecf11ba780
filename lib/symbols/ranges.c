#include "symbols/ranges.h"

#include "base/util.h"

/* One range that spans a whole file must not make every miss a walk through all the others. */
#define NESTING_LIMIT 256

bool ranges_add(struct ranges *ranges, uint64_t start, uint64_t end, uint64_t value)
{
	struct range range = { .start = start, .end = end, .value = value };
	return start >= end || vec_push(&ranges->all, range);
}

static int range_compare(const void *left, const void *right)
{
	const struct range *a = left, *b = right;
	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->value > b->value) - (a->value < b->value);
}

void ranges_sort(struct ranges *ranges)
{
	vec_sort(&ranges->all, range_compare);
	uint64_t reach = 0;
	vec_for_each(&ranges->all, range)
		range->reach = reach = MAX(reach, range->end);
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t address)
{
	const struct range *all = ranges->all.items;
	size_t low = 0, high = ranges->all.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (all[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	for (size_t i = low; i && low - i < NESTING_LIMIT && all[i - 1].reach > address; i--)
		if (all[i - 1].end > address)
			return &all[i - 1];
	return NULL;
}

void ranges_deinit(struct ranges *ranges)
{
	vec_deinit(&ranges->all);
}
