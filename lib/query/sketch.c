#include "query/sketch.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

/* Each power of two has 64 buckets, so a bucket's middle is within 1/128 of all that it holds. */
#define PRECISION_BITS 6
#define BUCKETS_PER_OCTAVE (1u << PRECISION_BITS)

static uint32_t bucket_of(uint64_t value)
{
	uint32_t shift = 63 - PRECISION_BITS - __builtin_clzll(value | BUCKETS_PER_OCTAVE);
	return shift * BUCKETS_PER_OCTAVE + (uint32_t)(value >> shift);
}

static uint64_t bucket_middle(uint32_t bucket)
{
	uint32_t shift = MAX(bucket / BUCKETS_PER_OCTAVE, 1) - 1;
	return ((uint64_t)(bucket - shift * BUCKETS_PER_OCTAVE) << shift) + (1ULL << shift) / 2;
}

static bool sketch_extend_down(struct sketch *sketch, uint32_t bucket)
{
	size_t kept = sketch->buckets.count, added = sketch->first - bucket;
	if (!vec_ensure(&sketch->buckets, kept + added))
		return false;
	memmove(sketch->buckets.items + added, sketch->buckets.items, kept * sizeof(uint64_t));
	memset(sketch->buckets.items, 0, added * sizeof(uint64_t));
	sketch->first = bucket;
	return true;
}

bool sketch_add(struct sketch *sketch, uint64_t value)
{
	uint32_t bucket = bucket_of(value);
	if (!sketch->count) {
		sketch->first = bucket;
		sketch->min = value;
	}
	if (bucket < sketch->first && !sketch_extend_down(sketch, bucket))
		return false;
	if (!vec_ensure(&sketch->buckets, (size_t)(bucket - sketch->first) + 1))
		return false;
	sketch->buckets.items[bucket - sketch->first]++;
	sketch->count++;
	sketch->sum += value;
	sketch->min = MIN(sketch->min, value);
	sketch->max = MAX(sketch->max, value);
	return true;
}

bool sketch_add_summary(struct sketch *sketch, struct sketch_summary values, uint64_t limit)
{
	if (!values.count)
		return true;
	/* One of them goes in as the mean, which so has a bucket for what rounding leaves over. */
	uint64_t mean = values.sum / values.count, left = values.count - 1, alike = 0;
	if (!sketch_add(sketch, mean))
		return false;
	uint64_t *buckets = sketch->buckets.items;
	size_t end =
		mean < limit ? MIN(bucket_of(limit) - sketch->first, sketch->buckets.count) : 0;
	for (size_t i = 0; i < end; i++)
		alike += buckets[i];
	for (size_t i = 0; i < end && alike; i++) {
		uint64_t share = (uint64_t)((unsigned __int128)left * buckets[i] / alike);
		alike -= buckets[i];
		buckets[i] += share;
		left -= share;
	}
	buckets[bucket_of(mean) - sketch->first] += left;
	sketch->count += values.count - 1;
	sketch->sum += values.sum - mean;
	sketch->max = MAX(sketch->max, values.max);
	return true;
}

uint64_t sketch_percentile(const struct sketch *sketch, double percent)
{
	uint64_t rank = rounded(ceil((double)sketch->count * percent / 100)), seen = 0;
	for (uint32_t i = 0; rank < sketch->count && i < sketch->buckets.count; i++) {
		seen += sketch->buckets.items[i];
		if (seen >= rank)
			return MIN(MAX(bucket_middle(sketch->first + i), sketch->min), sketch->max);
	}
	return sketch->max;
}

void sketch_deinit(struct sketch *sketch)
{
	vec_deinit(&sketch->buckets);
}
