/*
 * Whether this process has ever been refused memory. Much code builds a name or a line in a
 * scratch buffer, or caches something, and goes on without it when that fails. So the containers
 * note every failure here, and a program asks before it calls its result whole.
 */
#pragma once

#include "base/error.h"

void shortage_note(void);
/* "Out of memory" once any thread has noted a shortage, else NULL. */
struct tracer_error *shortage_error(void);
