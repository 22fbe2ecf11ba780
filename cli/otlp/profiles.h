/* Weighed stacks as OpenTelemetry's profiles, one for each process. */
#pragma once

#include "views/weights.h"

/* Appends the body of a request. The weights were read from this input. */
struct tracer_error *otlp_put_profiles(struct input *input, const struct weights *weights,
				       struct buf *out);
