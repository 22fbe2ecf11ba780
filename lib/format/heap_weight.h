/* How many blocks one that was sampled stands for. */
#pragma once

#include <math.h>
#include <stdint.h>

/* The inverse of the chance that it was chosen, which makes every sum an unbiased estimate. */
static inline double heap_weight(uint64_t size, uint64_t interval)
{
	return interval <= 1 || !size ? 1 : -1 / expm1(-(double)size / (double)interval);
}
