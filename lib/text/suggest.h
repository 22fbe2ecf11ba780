/* "Did you mean": finds the known name nearest to a mistyped one. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Starts as { .typed = word }. */
struct suggestion {
	const char *typed;
	const char *best; /* Borrowed. NULL while nothing is near enough. */
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);
/* "no WHAT 'typed'; did you mean 'best'?" */
struct tracer_error *suggestion_error(const struct suggestion *suggestion, const char *what);

/* The index of word in names, which ends with NULL; else an error that lists the names. */
struct tracer_error *choice_find(const char *what, const char *word, const char *const *names,
				 size_t *ret);
