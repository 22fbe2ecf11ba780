#pragma once

#include <stdint.h>

#include "format/events.h"

/* The trace's time at a TSC value. The shift must be below 64. */
static inline uint64_t pt_clock_time(const struct event_pt_clock *clock, uint64_t tsc)
{
	return clock->zero + (uint64_t)((unsigned __int128)tsc * clock->mult >> clock->shift);
}
