/* What /proc says about one process's resident memory. */
#pragma once

#include "base/buf.h"
#include "wire/events.h"

/* The kernel's counters, which cost microseconds. False if the thread has ended. */
bool survey_counters(uint32_t tid, struct event_resident *ret);
/*
 * Appends the process's areas (format/areas.h), and gives enum resident_flag, or 0 if they cannot
 * be read. The kernel walks every page for this, and the process's mmap() waits meanwhile.
 */
unsigned survey_areas(uint32_t tid, struct buf *out);
