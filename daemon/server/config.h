/* tracer.conf; its manual page is the specification. */
#pragma once

#include <sys/types.h>

#include "control/message.h"

#define DEFAULT_CONFIG_PATH "/etc/tracer/tracer.conf"
#define NO_GROUP ((gid_t)-1)

struct config {
	gid_t system_wide_group;
	uint64_t connections_per_user, recordings_per_user, memory_per_user;
	uint64_t request_timeout, stop_timeout;
	/* For each declared recording's name, its options as a request has them. May be NULL. */
	json_t *recordings;
};

struct config config_defaults(void);
/* path NULL is the default file, which alone may be absent. */
struct tracer_error *config_load(const char *path, struct config *ret);
void config_deinit(struct config *config);
