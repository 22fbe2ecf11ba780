/* Threads that a language's runtime or a pool has put to sleep for lack of work. */
#pragma once

#include "reader/reader.h"

/* Whether a wait with this stack is such a sleep. */
bool stack_is_parked(const struct tracer_reader *reader, uint32_t stack);

/* The same for a system call of a Go program, which needs no stack. */
bool go_call_is_parked(const struct event_syscall *call);
/* Whether its innermost frame outside the kernel is Go's. */
bool stack_is_in_go(const struct tracer_reader *reader, uint32_t stack);
