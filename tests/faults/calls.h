/* Which system calls can fail, and how. */
#pragma once

#include "plan.h"

/* The errno for a call that belongs to this kind of fault, or else 0. */
int call_errno(enum fault_kind kind, uint64_t nr, const uint64_t args[6]);
