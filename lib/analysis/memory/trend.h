/* Tells a level that climbs steadily to the end from one that jumps, swings or flattens out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

struct level {
	uint64_t time, bytes;
};

/* A zeroed one is empty. It keeps a few hundred levels, evenly spread, and the last. */
struct series {
	VEC(struct level) levels;
	uint64_t gap;
};

/* Time never goes back. False when memory runs out. */
bool series_add(struct series *series, uint64_t time, uint64_t bytes);
void series_deinit(struct series *series);
/* How far the last level is above the first one from that time on; 0 if it is not. */
uint64_t series_gain_since(const struct series *series, uint64_t time);

/* bytes is 0 if there was none. */
struct climb {
	uint64_t start_ns, end_ns;
	uint64_t base, bytes;
};

/* The steady climb that takes the last half or more of the time, and least_ns at least. */
struct climb series_climb(const struct series *series, uint64_t least_ns);
