/* What the sources of scheduling share. */
#pragma once

#include "shared/recording.h"

bool sched_takes_wait_stacks(const struct recording *recording);
