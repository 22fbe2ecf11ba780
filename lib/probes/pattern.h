/* The argument of --call: GLOB[@OBJECT]. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define CALL_PATTERN_SIZE 1024

struct call_pattern {
	char function[CALL_PATTERN_SIZE];
	char object[CALL_PATTERN_SIZE]; /* Empty for any. */
};

struct tracer_error *call_pattern_parse(const char *text, struct call_pattern *ret);
/* Whether its object is that file's path, its name, or its name up to a dot or a dash. */
bool call_pattern_covers(const struct call_pattern *pattern, const char *path);
