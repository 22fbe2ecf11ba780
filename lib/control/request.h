/* The parts of a "record" request that the command line and tracer.conf have in common. */
#pragma once

#include "control/sources.h"

#define DEFAULT_SOCKET_PATH "/run/tracer/tracer.sock"
#define TARGET_LIMIT 200
#define RECORDING_NAME_LIMIT 32
#define EVENT_LIMIT 64
#define BUFFER_SIZE_MAX (256 * MIB) /* The verifier's bound on a variable offset is twice this. */

extern const struct option_spec record_options[];

/*
 * Refuses, by name, an option that is unknown, misplaced, wrongly typed, out of bounds or at odds
 * with another. Outside a request, it first makes "events" the final list.
 */
struct tracer_error *record_options_settle(json_t *options, enum option_place place);
/* A number's value, or else its row's default. */
uint64_t record_option_number(const json_t *options, const char *key);

/* A name is also a directory's: letters, digits and "._-", starting with a letter or digit. */
struct tracer_error *recording_name_check(const char *name);

/* Adds the descriptor "cgroup" if the options have a "cgroup" or a "unit". */
struct tracer_error *request_add_cgroup(struct message *request, const json_t *options);

struct sockaddr_un;
struct tracer_error *socket_address(const char *path, struct sockaddr_un *ret);
