/* Whole reads and writes on descriptors. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Writes everything, waiting if the descriptor does not block. Returns 0 or an errno. */
int write_all(int fd, const void *data, size_t size);

/*
 * Appends a file to buf, with a NUL after it that the size does not count. Works on /proc and /sys,
 * where sizes are unknown. A file longer than limit is EFBIG.
 */
struct tracer_error *read_file_at(int dir_fd, const char *path, size_t limit, struct buf *buf);
