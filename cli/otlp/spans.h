/* Requests as OpenTelemetry's spans. A client's is a child of the one that it was made for. */
#pragma once

#include "common/input.h"

/* Writes the body of a request, a batch at a time. */
struct tracer_error *otlp_write_spans(struct input *input, FILE *out);
