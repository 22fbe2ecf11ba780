/* Percentiles of any number of values, right to 0.8%, in at most 30 KB. A zeroed one is empty. */
#pragma once

#include <stdint.h>

#include "base/vec.h"

struct sketch {
	uint64_t count, sum, min, max; /* Exact. */
	uint32_t first;		       /* The bucket that buckets.items[0] counts. */
	VEC(uint64_t) buckets;
};

/* False when memory runs out. */
bool sketch_add(struct sketch *sketch, uint64_t value);

/* All that is known of some values. */
struct sketch_summary {
	uint64_t count, sum, max;
};

/*
 * Adds values that are taken to be spread as the sketch's own below `limit` are. Without such, or
 * if their mean is not below it, all count as their mean. False when memory runs out.
 */
bool sketch_add_summary(struct sketch *sketch, struct sketch_summary values, uint64_t limit);
/* The smallest value that `percent` of the values do not exceed; 0 if there are none. */
uint64_t sketch_percentile(const struct sketch *sketch, double percent);
void sketch_deinit(struct sketch *sketch);
