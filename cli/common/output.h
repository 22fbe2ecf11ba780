/* The file that a trace goes to. An existing one is untouched until the commit. */
#pragma once

#include "base/error.h"
#include "base/util.h"

#define DEFAULT_TRACE_PATH "trace.trc"

struct output {
	char *path;
	int fd;
	char *temporary;    /* Its name until the commit; NULL for a pipe, a device or "-". */
	bool named;	    /* The trace can be read back under path. */
	const char *advice; /* For a path that will not do; NULL if it came from -o. */
};

#define OUTPUT_INIT ((struct output){ .fd = -1 })

/* "-" is stdout. */
struct tracer_error *output_open(struct output *output, const char *path);
/* Gives the file its name, and an existing one that name with ".old". */
struct tracer_error *output_commit(struct output *output);
/* Deletes a file that was not committed. */
void output_close(struct output *output);

bool output_is_stdout(const struct output *output);
/* The path, as a message names it. */
const char *output_name(const struct output *output);
/* Tells the user what to type next. */
void output_print_hint(const struct output *output);
