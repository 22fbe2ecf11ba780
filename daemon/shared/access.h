/* Who may record what; docs/security.md gives the reasons. */
#pragma once

#include "shared/recording.h"

/* Root, and whoever runs this daemon: neither gains anything by it. */
bool access_is_privileged(uid_t uid);
/* All that needs no look at a target. group may have -a, --cgroup and --unit. */
struct tracer_error *access_check_request(const struct recording *recording, gid_t group);
/* Asks the kernel whether the client could ptrace it: EPERM if not. Forks, and waits. */
struct tracer_error *access_check_task(const struct recording *recording, uint32_t id);
/* The same for each target that the request names. */
struct tracer_error *access_check_targets(const struct recording *recording);
/* Leaves out the dispensable sources that the client may not have. Needs the descendants. */
struct tracer_error *access_drop_sources(struct recording *recording);
