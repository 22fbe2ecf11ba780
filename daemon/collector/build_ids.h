/* Whether perf's mapping records may be asked to carry build ids. */
#pragma once

#include <stdbool.h>

/*
 * False on a kernel, such as 6.1.170, that then leaves PERF_RECORD_MISC_MMAP_BUILD_ID set in the
 * records of every other profiler, which take a device and an inode for a build id.
 */
bool build_ids_are_harmless(void);
