/* What a precise hardware sample says about its access, in the terms of the access event. */
#pragma once

#include "wire/events.h"

/* Sets flags and level from a PERF_SAMPLE_DATA_SRC word. Set addr first. */
void access_set_data_source(struct event_access *access, __u64 data_src);
