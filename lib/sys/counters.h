/* The perf events that -e takes by name, besides tracepoints. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>

struct counter {
	const char *name;
	const char *alias; /* Or NULL. */
	__u32 type;
	__u64 config;
	const char *about;
};

extern const struct counter counters[];
extern const size_t counter_count;

/* Fills in the type and config for a name here, an alias, rNNN in hexadecimal or a maker's name. */
bool counter_find(const char *name, struct perf_event_attr *attr);
/* The name or alias that this is but for its letter case, or NULL. */
const char *counter_spelling(const char *name);
/* Whether this machine can count it, as far as the caller is allowed to find out. */
bool counter_is_supported(const struct counter *counter);
