/* A file that takes its name only once it is whole, so that a failure or Ctrl-C loses nothing. */
#pragma once

#include "common/output.h"

struct outfile {
	FILE *stream;
	struct output output; /* Private. */
};

#define scoped_outfile(name) scoped(outfile_close) struct outfile name = { .output = OUTPUT_INIT }

/* "-" is stdout. It refuses to replace a trace. One may be open at a time. */
struct tracer_error *outfile_open(struct outfile *file, const char *path);
/* Fails if any write did. An existing file becomes FILE.old. */
struct tracer_error *outfile_commit(struct outfile *file);
void outfile_close(struct outfile *file);
