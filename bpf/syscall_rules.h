/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What to do for each syscall number; the collector fills in the table. */
#pragma once

#include "records.h"

#define SYSCALL_RULE_COUNT (2 * SYSCALL_NR_32BIT + 1) /* The last is for every larger number. */

struct syscall_rule {
	__u8 record;
	__u8 path_arg; /* Counting from 1; 0 if there is none. */
	__u8 is_exec;
	__u8 padding;
};
