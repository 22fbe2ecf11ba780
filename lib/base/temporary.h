/* Room on disk for more than memory should hold. */
#pragma once

#include "base/error.h"

/* Opens an empty file that has no name, in $TMPDIR or else /var/tmp. */
struct tracer_error *temporary_open(int *ret);
