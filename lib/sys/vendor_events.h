/* The events that the processor's maker names, such as MEM_LOAD_RETIRED.L3_MISS, from libpfm4. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What a PERF_TYPE_RAW event is given. */
struct vendor_event {
	uint64_t config, config1;
};

/* False without libpfm4, and where the kinds of core would read one number differently. */
bool vendor_event_find(const char *name, struct vendor_event *ret);
