/* The debug files under some directories, by build id, whatever they are called. */
#pragma once

#include "base/intern.h"

/* A zeroed one is empty. */
struct id_index {
	bool built;
	struct intern ids;
	VEC(char *) paths; /* By the ids' ids. */
};

/* The path of the file, or NULL. The first call walks dirs, which ends with NULL. */
const char *id_index_find(struct id_index *index, char *const *dirs, struct bytes build_id);
void id_index_deinit(struct id_index *index);
