/* What a fresh child does about the descriptors that it inherited. */
#pragma once

#include "base/error.h"

/* Closes all but the standard three and these, which it sorts. */
struct tracer_error *close_fds_except(int *kept, size_t count);
