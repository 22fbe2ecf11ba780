/* Files in memory. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define MEMFD_PATH_PREFIX "/memfd:" /* Before its name, in /proc/PID/maps. */

/* Close-on-exec. Nobody can change its contents. */
struct tracer_error *memfd_create_sealed(const char *name, struct bytes contents, int *ret);

struct memfd_mapping {
	uint64_t start, inode;
	const char *name;
};

/* Whether `test` is true of any mapping of a memfd that the process has. */
bool memfd_mappings_any(uint32_t pid, bool (*test)(void *arg, const struct memfd_mapping *mapping),
			void *arg);
bool memfd_is_mapped_by(int fd, uint32_t pid);
