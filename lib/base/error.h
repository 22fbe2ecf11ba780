/* Errors that carry context. NULL is success; whoever receives an error owns it. */
#pragma once

#include <errno.h>

#include "tracer.h"

/*
 * An error whose message is the formatted text, then ": " and strerror(errnum) if errnum is
 * positive. A negative errnum stores -errnum and appends nothing, for a message that names the
 * cause itself. Never NULL, even when memory has run out.
 */
struct tracer_error *tracer_error_create(int errnum, const char *fmt, ...)
	__attribute__((format(printf, 2, 3), returns_nonnull));

/* Puts the formatted text and ": " before the cause's message. Consumes cause. */
struct tracer_error *tracer_error_wrap(struct tracer_error *cause, const char *fmt, ...)
	__attribute__((format(printf, 2, 3), returns_nonnull));

/* The error for a failed allocation. It allocates nothing. */
struct tracer_error *tracer_error_nomem(void) __attribute__((returns_nonnull));

/* Returns from the enclosing function if the call fails. */
#define TRY(call)                                      \
	do {                                           \
		struct tracer_error *failed_ = (call); \
		if (failed_)                           \
			return failed_;                \
	} while (0)
