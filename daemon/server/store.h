/* The files of a declared recording: STATE_DIR/NAME/NAME-TIME.trc. */
#pragma once

#include "base/error.h"

struct store {
	int fd;
	const char *name;
};

/* Makes the directories if need be. Borrows name. */
struct tracer_error *store_open(const char *state_dir, const char *name, struct store *ret);
void store_close(struct store *store);

struct tracer_error *store_create_file(const struct store *store, int *ret);
/* A file that has no name until store_link_file() gives it one. */
struct tracer_error *store_create_unnamed(const struct store *store, int *ret);
struct tracer_error *store_link_file(const struct store *store, int fd);

/*
 * Deletes the oldest traces until the rest take at most limit bytes, in whole blocks. The newest
 * stays in any case, unless it is empty and not in use. Gives the size of what is left.
 */
struct tracer_error *store_prune(const struct store *store, uint64_t limit, bool in_use,
				 uint64_t *ret);
