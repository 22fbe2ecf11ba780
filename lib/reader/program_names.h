/* The names that programs were run by, where their files have others. */
#pragma once

#include "base/error.h"
#include "base/intern.h"
#include "base/map.h"
#include "format/event.h"

/* A zeroed one is empty. */
struct program_names {
	struct intern texts;
	struct map by_path; /* Ids of texts. */
};

/* Takes a program_name event. */
struct tracer_error *program_names_add(struct program_names *names,
				       const struct tracer_event *event);
/* That name, or else the last part of the path. */
const char *program_names_find(const struct program_names *names, const char *path);
void program_names_deinit(struct program_names *names);
