/* The arguments of system calls by name, which serve both tables. Private to lib/syscall. */
#pragma once

#include <stddef.h>

#include "syscall/table.h"

struct signature {
	const char *names; /* Of the calls that share it, separated by spaces. */
	unsigned traits;
	uint8_t args[SYSCALL_ARG_LIMIT];
};

/* Ends with a zeroed row. */
extern const struct signature syscall_signatures[];
