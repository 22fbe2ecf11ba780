/* A command of tracectl, and the parser of its command line. */
#pragma once

#include "base/registry.h"
#include "control/option.h"

#define EXIT_USAGE 2

struct command {
	const char *name;
	const char *summary;
	/* argv[0] is the command's name. Returns the exit status. */
	int (*run)(int argc, char **argv);
};

REGISTRY_DECLARE(commands, struct command);

/* --socket, else $TRACER_SOCKET, else the default. */
const char *cli_socket_path(void);
/* Prints "tracectl: " and the message on one line of stderr. Consumes err. Returns 1. */
int cli_fail(struct tracer_error *err);
/* The same, and points to the command's --help. Returns EXIT_USAGE. */
int cli_usage_error(const char *command, struct tracer_error *err);
/* The exit status for err, which may be NULL: EINVAL is bad usage, and a closed pipe no failure. */
int cli_status(const char *command, struct tracer_error *err);
/* Prints "tracectl: warning: " and the text, made safe, on one line of stderr. */
void cli_warn(const char *fmt, ...) __attribute__((format(printf, 1, 2)));

#define scoped_json scoped(json_decrefp) json_t

struct usage {
	const char *command;  /* "record" */
	const char *synopsis; /* What follows "tracectl COMMAND". */
	const char *about;
	const char *examples;			 /* Lines, ready to print. */
	const struct option_spec *const *tables; /* Ends with NULL. */
};

/*
 * Parses into a new object. "arguments" is an array of the words that are not options; where "--"
 * came, *rest (if rest is not NULL) points at the words after it, and is NULL otherwise. For --help
 * it prints the usage, and for a mistake the error; it then gives NULL and sets *status.
 */
json_t *options_parse(const struct usage *usage, int argc, char **argv, char ***rest, int *status);
/* The first word that is neither an option of these tables nor its value, or NULL. */
const char *options_first_argument(const struct option_spec *const *tables, int argc, char **argv);

/* Reads a string option such as 2.5 or 2.5%, and leaves *ret alone if it is absent. */
struct tracer_error *option_percent(const json_t *options, const char *key, double *ret);
