/*
 * Keeps Tracer's own work inside a program out of its exact trace. Natively this is a few
 * instructions that do nothing.
 */
#pragma once

#include <valgrind/valgrind.h>

/* Its argument is added to the thread's depth, and what runs at a depth above 0 is left out. */
#define UNSEEN_REQUEST VG_USERREQ_TOOL_BASE('T', 'R')

static inline int unseen_change(long step)
{
	VALGRIND_DO_CLIENT_REQUEST_STMT(UNSEEN_REQUEST, step, 0, 0, 0, 0);
	return 0;
}

static inline void unseen_end(const int *scope)
{
	unseen_change(-1);
}

/* Leaves out the rest of the enclosing scope. */
#define UNSEEN_SCOPE __attribute__((cleanup(unseen_end), unused)) int unseen_ = unseen_change(1)
