#include "analysis/memory/growth.h"

#include "base/util.h"

#define LEAST_RISES 3

void growth_begin(struct growth *growth, double value)
{
	growth->highs[0] = value;
}

void growth_note(struct growth *growth, uint64_t time, double value)
{
	for (; time >> growth->shift >= GROWTH_SLOTS; growth->shift++) {
		for (unsigned i = 0; i <= growth->slot / 2U; i++)
			growth->highs[i] = growth->highs[MIN(2 * i + 1, growth->slot)];
		growth->slot /= 2;
	}
	for (; growth->slot < time >> growth->shift; growth->slot++)
		growth->highs[growth->slot + 1] = growth->highs[growth->slot];
	growth->highs[growth->slot] = MAX(growth->highs[growth->slot], value);
}

static double high_until(const struct growth *growth, uint64_t time)
{
	return growth->highs[MIN(time >> growth->shift, growth->slot)];
}

double growth_sustained(const struct growth *growth, uint64_t end_time, double end_value)
{
	unsigned rises = growth->highs[0] > 0;
	for (unsigned i = 1; i <= growth->slot; i++)
		rises += growth->highs[i] > growth->highs[i - 1];
	if (rises < LEAST_RISES)
		return 0;
	double half = end_value - high_until(growth, end_time / 2);
	double quarter = end_value - high_until(growth, end_time - end_time / 4);
	return MAX(MIN(half, 2 * quarter), 0);
}
