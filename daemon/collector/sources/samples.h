/* What another source needs to sample as `-e cpu` does. */
#pragma once

#include <linux/perf_event.h>

#include "shared/recording.h"

/* Fills in the event and the recording's rate. The name is a constant. */
struct tracer_error *samples_describe_cpu(const struct recording *recording,
					  struct perf_event_attr *attr, const char **name);
