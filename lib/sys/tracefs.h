/* The kernel's descriptions of its tracepoints. */
#pragma once

#include "base/error.h"

/* Opens tracefs's "events" folder, in a mount of the caller's own that nobody else sees. */
struct tracer_error *tracefs_open_events(int *ret);
