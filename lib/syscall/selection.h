/* Sets of system calls, as users name them. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "syscall/table.h"

/* A zeroed one is empty. */
struct syscall_selection {
	bool has[SYSCALL_NR_LIMIT + 1]; /* The last stands for all larger numbers. */
	bool begun;
};

/*
 * Adds the calls of both tables that the item names: a name, a glob, or a class such as %file.
 * After a "!" it removes them instead, from all calls if it comes first. EINVAL if there are none.
 */
struct tracer_error *syscall_select(struct syscall_selection *selection, const char *item);
/* The same for each string of an array. If that is absent or empty, adds every number. */
struct tracer_error *syscall_select_listed(struct syscall_selection *selection,
					   const json_t *items);

static inline bool syscall_selected(const struct syscall_selection *selection, uint64_t nr)
{
	return selection->has[nr < SYSCALL_NR_LIMIT ? nr : SYSCALL_NR_LIMIT];
}
