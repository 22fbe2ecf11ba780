/* The kernel's descriptions of its tracepoints. */
#pragma once

#include "base/error.h"

/* Opens tracefs, in a mount of the caller's own that nobody else sees. */
struct tracer_error *tracefs_open(int *ret);
/* The same for its "events" folder. */
struct tracer_error *tracefs_open_events(int *ret);
