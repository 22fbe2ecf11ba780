/* Who may record what; docs/security.md gives the reasons. */
#pragma once

#include "shared/recording.h"

/* Root, and whoever runs this daemon: neither gains anything by it. */
bool access_is_privileged(uid_t uid);
/* All that needs no look at a target. group may have -a, --cgroup and --unit. */
struct tracer_error *access_check_request(const struct recording *recording, gid_t group);
/* Asks the kernel whether the client could ptrace each target. Forks, and waits. */
struct tracer_error *access_check_targets(const struct recording *recording);
