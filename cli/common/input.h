/* The trace that report, dump, export and diff read: -i, the filters, and the warnings. */
#pragma once

#include "common/command.h"
#include "reader/reader.h"

struct inspector;
struct local_options;
struct losses;

struct input {
	struct tracer_reader *reader; /* Filtered as the options say. */
	const json_t *options;	      /* Borrowed. */
	const char *name;	      /* For messages. */
	bool flushes_stdout;	      /* Before each wait for more of a pipe. */
	bool is_exported;	      /* Warnings then speak of events, not of totals. */
	/* Private. */
	struct losses *losses;
	struct inspector *inspector;
	uint64_t position;
	unsigned rewinds;
	bool started;
};

#define scoped_input scoped(input_close) struct input

extern const struct option_spec input_options[];  /* -i */
extern const struct option_spec filter_options[]; /* --pid ... --to, and where names come from. */

/* Rows for a table of options; filter_options has them. */
/* clang-format off */
#define DEBUG_FILE_OPTIONS \
	{ "debug-dir", 0, OPTION_REPEATED, "DIR", "take better names from debug files there" }, \
	{ "debuginfod", 0, OPTION_STRING, "URL", "or from this server ($DEBUGINFOD_URLS)", "" }, \
	{ "debuginfod-timeout", 0, OPTION_DURATION, "TIME", "for all downloads together (30s)" }
/* clang-format on */

/* The result borrows from options. */
struct tracer_error *debug_file_options_read(const json_t *options, struct local_options *ret);
void debug_file_options_deinit(struct local_options *local);

enum input_access {
	INPUT_ONE_PASS, /* A pipe is read as it arrives. */
	INPUT_REWINDS,	/* A pipe is first copied into a temporary file. */
};

/* path NULL is -i's, and "-" stdin. input starts zeroed, must not move, and is always closed. */
struct tracer_error *input_open(struct input *input, const json_t *options, const char *path,
				enum input_access access);
void input_close(struct input *input);
/* Puts the reader at the start of the range, wanting every kind. Call it before each pass. */
struct tracer_error *input_restart(struct input *input);

/* Fails if there are more than `allowed` words that are no options. */
struct tracer_error *input_refuse_arguments(const json_t *options, size_t allowed);

/* What is lost or damaged, what to change, and the recorder's notes: a new array of strings. */
json_t *input_warnings(struct input *input);
/* Prints them on stderr. Call it after reading. */
void input_warn(struct input *input);

/* Another tool's file, which -i converts on the way in. REGISTER(input_formats, ...) */
struct input_format {
	const char *magic; /* The file's first 8 bytes. */
	/* Writes a whole trace to trace_fd. fd is a regular file, at offset 0. */
	struct tracer_error *(*convert)(int fd, const char *name, const json_t *options,
					int trace_fd);
};

REGISTRY_DECLARE(input_formats, struct input_format);
