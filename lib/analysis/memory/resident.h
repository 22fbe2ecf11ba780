/* How far the processes' private memory rose, by the kernel's count. */
#pragma once

#include "reader/reader.h"

/* A zeroed one is empty. */
struct resident {
	bool known;
	/* The most that the living processes together were above their first readings in range. */
	uint64_t rise;
	/* Private. */
	int64_t level;
	struct map processes;
};

/* Takes the resident, exec, exit and drop events, unfiltered, up to the end of the range. */
struct tracer_error *resident_event(struct resident *resident, const struct tracer_reader *reader,
				    const struct tracer_event *event);
void resident_deinit(struct resident *resident);
