#pragma once

#include "query/rows.h"
#include "reader/reader.h"

/* What held each process up from outside, and for how long. */
struct tracer_error *waits_by_reason(struct tracer_reader *reader, struct rows *rows);
