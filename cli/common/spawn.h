/* Starts a program with its standard streams where the caller wants them. */
#pragma once

#include <sys/types.h>

#define STREAM_KEPT (-1)
#define STREAM_NULL (-2)

/* streams are descriptors for its input, output and errors, or STREAM_*. Gives 0 or an errno. */
int spawn_with_streams(const char *path, char *const argv[], const int streams[3], pid_t *ret);
