/* Sends files with the request, so that a source's probes are in them before a command starts. */
#pragma once

#include "record/plugin.h"

/* Passes over what is no ELF file. */
struct tracer_error *file_offer(struct record_session *session, const char *source,
				const char *path);
/* The command's program, its libraries, and the files among its arguments. */
struct tracer_error *command_offer(struct record_session *session, const char *source);
