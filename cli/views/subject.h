/* What the summary is a summary of. */
#pragma once

#include "analysis/totals.h"
#include "common/input.h"

/* totals_read(), from the start of the input. Appends the subject, safe for a terminal. */
struct tracer_error *subject_read(struct input *input, struct totals *totals, struct buf *out);
