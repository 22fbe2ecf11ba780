/* The recording's clock, for a program in a time namespace that shifts its own. */
#pragma once

#include <time.h>

typedef int clock_fn(clockid_t clock, struct timespec *now);

/*
 * A clock_gettime() for CLOCK_MONOTONIC and its coarse form, which leaves out the namespace's
 * shift. To be called before there are threads. It only opens, examines and reads files.
 */
clock_fn *unshifted_clock(void);
