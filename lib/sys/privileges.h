/* Giving up root. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* A user and group id that only this process takes, so that no other user can signal it. */
uid_t privileges_own_id(void);
/*
 * Becomes that user, with no other groups, no capabilities and no way to gain any. Nor can that
 * user attach to the process. False, with errno, if any part failed.
 */
bool privileges_drop(uid_t uid, gid_t gid);
