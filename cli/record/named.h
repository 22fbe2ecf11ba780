/* What `snapshot` and `stop` share: a request about a named recording, and saving its trace. */
#pragma once

#include "common/command.h"
#include "common/output.h"
#include "control/message.h"

extern const struct option_spec named_options[];

/* Parses a command line of one NAME, and runs act. Gives the exit status. */
int named_run(const struct usage *usage, int argc, char **argv,
	      struct tracer_error *(*act)(const json_t *options));
const char *named_name(const json_t *options);
struct tracer_error *named_request(struct message *request, const char *type,
				   const json_t *options);
/* output_open(), and Ctrl-C leaves no partial file. */
struct tracer_error *named_open(struct output *output, const char *path);
/* Copies the trace in fd, unless that is -1, to the output; then commits that and says so. */
struct tracer_error *named_save(struct output *output, int fd, uint64_t size);
