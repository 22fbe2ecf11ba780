/*
 * Whether this process has ever been refused memory. Much code builds a name or a line in a
 * scratch buffer, or caches something, and goes on without it when that fails. So the containers
 * note every failure here, and a program asks before it calls its result whole.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>

#include "base/error.h"

/* Whether the failure says nothing about what was asked for, such as that a file is absent. */
static inline bool errno_is_shortage(int errnum)
{
	return errnum == ENOMEM || errnum == EMFILE || errnum == ENFILE;
}

void shortage_note(void);

/* Passes on an allocation's result, and notes a failure. */
static inline void *shortage_if_null(void *block)
{
	if (!block)
		shortage_note();
	return block;
}

/* "Out of memory" once any thread has noted a shortage, else NULL. */
struct tracer_error *shortage_error(void);
