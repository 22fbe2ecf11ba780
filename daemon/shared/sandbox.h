/* What confines the processes that parse a target's data. */
#pragma once

#include "shared/recording.h"

/*
 * Becomes the client, or for root a user of its own, with no capabilities and no way to
 * gain any. Nor can that user attach to the process.
 */
struct tracer_error *sandbox_drop_privileges(const struct credentials *client);

/*
 * From here on, in every thread, the process can use the descriptors and memory that it has or is
 * sent, and start threads. Any other system call fails with EPERM.
 */
struct tracer_error *sandbox_close(void);
/* The same with a cap on memory, for a subprocess that parses files. False if it failed. */
bool sandbox_close_parser(void);
