/* OpenTelemetry's environment variables that hold lists, such as OTEL_RESOURCE_ATTRIBUTES. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Adds to an object the variable's "key=value,key=value", with each %XX decoded. */
struct tracer_error *environment_read_pairs(const char *variable, json_t *object);
