/* Which frames of an allocating stack only pass the request on. */
#pragma once

#include "analysis/code.h"

/* The stack without the allocator's own frames, such as operator new's. */
uint32_t stack_skip_allocator(const struct tracer_reader *reader, uint32_t stack);

struct caller {
	const char *function, *file, *object; /* file is "" if unknown. */
	uint32_t line;
};

/* The innermost function, inlined or not. */
struct caller stack_direct_caller(const struct tracer_reader *reader, uint32_t stack);

/*
 * The innermost function that has a name and is no wrapper: xmalloc, strdup, a standard container
 * and their like, or a match for one of the globs, which end with NULL. Else the direct caller.
 */
struct caller stack_caller_past_wrappers(const struct tracer_reader *reader, uint32_t stack,
					 const char *const *globs);
/* The same, whether or not it has a name. */
struct code code_past_wrappers(const struct tracer_reader *reader, uint32_t stack,
			       const char *const *globs);
/* Whom to name for memory: the innermost function past the allocator, wrappers and the runtime. */
struct code code_of_allocation(const struct tracer_reader *reader, uint32_t stack);
