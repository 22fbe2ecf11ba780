/*
 * Tells a quantity that keeps growing from one that has levelled off, in one pass and constant
 * space. Time is whatever clock the caller keeps; it starts at 0 and never goes back.
 */
#pragma once

#include <stdint.h>

#define GROWTH_SLOTS 32

/* The highest value up to the end of each slot of time. A zeroed one has been 0 so far. */
struct growth {
	double highs[GROWTH_SLOTS];
	uint8_t slot;  /* The last that is filled in. */
	uint8_t shift; /* A slot is 1 << shift long, and doubles when they run out. */
};

/* Replaces what was noted at time 0, before which nothing counts. */
void growth_begin(struct growth *growth, double value);
void growth_note(struct growth *growth, uint64_t time, double value);

/*
 * How far the value, at the end, is above anything it reached in the first half of the time; but
 * at most twice what it gained so in the last quarter. 0 if it rose in only a step or two.
 */
double growth_sustained(const struct growth *growth, uint64_t end_time, double end_value);
