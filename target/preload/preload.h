/* What the files of libtracer-preload.so share. None of it may disturb the host program. */
#pragma once

#include "base/util.h"
#include "wire/control_call.h"

#define EXPORT __attribute__((visibility("default")))

static inline void errno_restore(const int *saved)
{
	errno = *saved;
}

#define KEEP_ERRNO scoped(errno_restore) const int kept_errno __attribute__((unused)) = errno

void control_call(enum control_op op, uint64_t argument, size_t size);

/* Runs `tracectl record` on this process, and waits until it is live. Its pid, or 0. */
pid_t recorder_start(bool paused);
/* Ends that recording, and waits until its file is finished. */
void recorder_finish(pid_t recorder);
