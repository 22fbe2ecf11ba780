/* Traced calls as nested slices, on a track for each thread or goroutine. */
#pragma once

#include "exports/perfetto_writer.h"

/* Starts zeroed, but for the first member. */
struct perfetto_calls {
	struct perfetto *perfetto;
	struct map tracks;
};

void perfetto_calls_deinit(struct perfetto_calls *calls);

/* Takes the call and call_end events of a task, in time order. */
struct tracer_error *perfetto_calls_add(struct perfetto_calls *calls,
					const struct tracer_event *event);
/* Ends the calls that outlast the range. */
void perfetto_calls_finish(struct perfetto_calls *calls);
