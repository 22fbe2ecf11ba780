/* The request's "watch" option, which the client has resolved to addresses. */
#pragma once

#include "shared/recording.h"
#include "wire/memory_records.h"

struct watch {
	const char *name;
	uint64_t addr, size;
	/* For a symbol: the name of its file, and an address at which that must be mapped. */
	const char *file;
	uint64_t anchor;
};

struct watches {
	struct watch all[WATCH_LIMIT];
	size_t count;
};

/* They borrow from the request. */
struct tracer_error *watches_parse(const struct recording *recording, struct watches *ret);
