/* The parts of a "record" request that the command line and tracer.conf have in common. */
#pragma once

#include "control/message.h"

#define DEFAULT_SOCKET_PATH "/run/tracer/tracer.sock"
#define TARGET_LIMIT 200
#define RECORDING_NAME_LIMIT 32
#define RING_MIN_SIZE (64 * KIB)

/* Whether an array of event names holds this one. */
bool events_include(const json_t *events, const char *name);
/*
 * Makes options' "events" the final list: the default if it is absent, the default and the rest if
 * it starts with +NAME, and without repeats.
 */
struct tracer_error *events_resolve(json_t *options);

/* A name is also a directory's, so it is letters, digits and "._-", and starts with neither sign.
 */
struct tracer_error *recording_name_check(const char *name);
struct tracer_error *ring_size_check(uint64_t size);

/* Adds the descriptor "cgroup" if the options have a "cgroup" or a "unit". */
struct tracer_error *request_add_cgroup(struct message *request, const json_t *options);

struct sockaddr_un;
struct tracer_error *socket_address(const char *path, struct sockaddr_un *ret);
