/* The kernel's descriptions of its tracepoints. */
#pragma once

#include "base/error.h"

/*
 * Opens tracefs, in a mount of the caller's own that nobody else sees. Left to itself, libtracefs
 * would mount it for the whole machine.
 */
struct tracer_error *tracefs_open(int *ret);
