/* A format of `export`. REGISTER(exporters, ...) */
#pragma once

#include "common/input.h"

struct exporter {
	const char *name;
	const char *summary;
	const struct option_spec *options;
	bool binary; /* Refused on a terminal. */
	/*
	 * The input rewinds, and is at its start. out replaces -o's file only if all goes well; it
	 * can seek unless it is stdout or a device. The caller checks it for errors.
	 */
	struct tracer_error *(*write)(struct input *input, FILE *out);
};

REGISTRY_DECLARE(exporters, struct exporter);
