/* Sorted address ranges, which may nest: symbols, functions, compilation units. */
#pragma once

#include <stdint.h>

#include "base/vec.h"

struct range {
	uint64_t start, end;
	uint64_t reach; /* The highest end of this range and those before it. */
	uint64_t value;
};

/* A zeroed one is empty. */
struct ranges {
	VEC(struct range) all;
};

/* Ignores an empty range. False when memory runs out. */
bool ranges_add(struct ranges *ranges, uint64_t start, uint64_t end, uint64_t value);
/* Call it between adding and finding. */
void ranges_sort(struct ranges *ranges);
/* Of those that hold the address, the one that starts last, and then has the highest value. */
const struct range *ranges_find(const struct ranges *ranges, uint64_t address);
void ranges_deinit(struct ranges *ranges);
