/* Finds objects at their recorded paths on this machine, for imports and for better names. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "symbols/finder.h"
#include "symbols/id_index.h"

/* Zero or NULL selects the default. */
struct local_options {
	const char *const *debug_dirs; /* Ends with NULL. */
	/* Servers to ask for debug files, separated by spaces; "" takes $DEBUGINFOD_URLS. */
	const char *debuginfod;
	uint64_t debuginfod_ns; /* For all downloads together; 30 seconds. */
	/*
	 * The objects were mapped on this boot of this machine, so that its kallsyms, vDSO and perf
	 * maps are theirs, and a file without a build id can be checked by its inode.
	 */
	bool same_boot;
};

struct local_finder {
	struct finder finder;
	bool same_boot;
	VEC(char *) debug_dirs;
	struct id_index index;
	char *urls;
	uint64_t download_ns; /* What is left of the time for downloads. */
};

/* One with the default options. */
struct finder *local_finder(void);

/* Fails if a directory is not one, or if servers are asked for and none is named. */
struct tracer_error *local_finder_init(struct local_finder *finder,
				       const struct local_options *options);
void local_finder_deinit(struct local_finder *finder);
