/* What the fields of PT's events mean. */
#pragma once

#include "format/event.h"

/* Tells a stream from all others: a CPU's, or without a cpu, a thread's. */
static inline uint64_t pt_stream_key(uint32_t cpu, uint32_t tid)
{
	return cpu != TRACER_NO_CPU ? cpu : (uint64_t)1 << 32 | tid;
}

/* The trace's time at a TSC value. The shift must be below 64. */
static inline uint64_t pt_clock_time(const struct event_pt_clock *clock, uint64_t tsc)
{
	return clock->zero + (uint64_t)((unsigned __int128)tsc * clock->mult >> clock->shift);
}

/* The TSC value at a time; 0 if the clock has no rate. */
static inline uint64_t pt_clock_tsc(const struct event_pt_clock *clock, uint64_t time)
{
	if (!clock->mult)
		return 0;
	return (uint64_t)(((unsigned __int128)(time - clock->zero) << clock->shift) / clock->mult);
}
