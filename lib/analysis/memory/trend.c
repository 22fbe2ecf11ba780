#include "analysis/memory/trend.h"

#include "base/util.h"

#define LEVEL_LIMIT 512
#define QUARTERS 4
/* Of the mean rise: what every quarter must add, and what the last must. */
#define LEAST_SHARE 0.33
#define LAST_SHARE 0.6
/* A shorter climb replaces a longer one only if it is this much steeper. */
#define STEEPER 1.15

bool series_add(struct series *series, uint64_t time, uint64_t bytes)
{
	struct level *levels = series->levels.items;
	size_t count = series->levels.count;
	if (count >= 2 && levels[count - 1].time - levels[count - 2].time < series->gap)
		series->levels.count--;
	if (series->levels.count == LEVEL_LIMIT) {
		series->gap = (time - levels[0].time) / (LEVEL_LIMIT / 2);
		series->levels.count = 1;
		for (size_t i = 1; i < LEVEL_LIMIT; i++)
			if (levels[i].time - levels[series->levels.count - 1].time > series->gap)
				levels[series->levels.count++] = levels[i];
	}
	return vec_push(&series->levels, (struct level){ time, bytes });
}

void series_deinit(struct series *series)
{
	vec_deinit(&series->levels);
}

static const struct level *series_last(const struct series *series)
{
	return &series->levels.items[series->levels.count - 1];
}

uint64_t series_gain_since(const struct series *series, uint64_t time)
{
	vec_for_each(&series->levels, level)
		if (level->time >= time)
			return MAX(series_last(series)->bytes, level->bytes) - level->bytes;
	return 0;
}

/* By each quarter's lowest level, which leaves out garbage and buffers that come and go. */
static struct climb climb_since(const struct series *series, uint64_t start)
{
	const struct level *last = series_last(series);
	uint64_t quarter_ns = (last->time - start) / QUARTERS + 1, first_time = last->time;
	uint64_t floors[QUARTERS + 1] = { UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX,
					  last->bytes };
	vec_for_each(&series->levels, level) {
		if (level->time < start)
			continue;
		uint64_t *floor = &floors[MIN((level->time - start) / quarter_ns, QUARTERS - 1)];
		*floor = MIN(*floor, level->bytes);
		first_time = MIN(first_time, level->time);
	}
	double mean = ((double)floors[QUARTERS - 1] - (double)floors[0]) / (QUARTERS - 1);
	for (unsigned i = 1; i <= QUARTERS; i++)
		if (floors[i] <= floors[i - 1] ||
		    (double)(floors[i] - floors[i - 1]) <
			    mean * (i == QUARTERS ? LAST_SHARE : LEAST_SHARE))
			return (struct climb){ 0 };
	/* A jump at the very end is no part of the climb. */
	double top = MIN((double)last->bytes, (double)floors[QUARTERS - 1] + 2 * mean);
	return (struct climb){ first_time, last->time, floors[0], (uint64_t)top - floors[0] };
}

static double climb_rate(struct climb climb)
{
	return (double)climb.bytes / (double)MAX(climb.end_ns - climb.start_ns, 1);
}

struct climb series_climb(const struct series *series, uint64_t least_ns)
{
	if (!series->levels.count)
		return (struct climb){ 0 };
	uint64_t end = series_last(series)->time, whole = end - series->levels.items[0].time;
	struct climb best = { 0 };
	/* The later starts leave out a warm-up, or a wait for the load to begin. */
	for (unsigned skipped = 0; skipped <= 4; skipped++) {
		uint64_t span = whole - whole / 8 * skipped;
		if (span < least_ns)
			break;
		struct climb climb = climb_since(series, end - span);
		if (climb_rate(climb) > STEEPER * climb_rate(best))
			best = climb;
	}
	return best;
}
