/* Makes a file's plan in a process without privileges: the file is the target's, and may be
 * hostile. */
#pragma once

#include "patch/plan.h"

/* Takes a plan that has only its key, and a selector that has only its patterns. Borrows fd. */
struct tracer_error *patch_plan_fetch(struct patch_plan *plan, struct call_selector *selector,
				      int fd, const char *path);
