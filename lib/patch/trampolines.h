/* Makes what is mapped beside a patched object: the trampolines of some functions, and their table.
 */
#pragma once

#include "patch/plan.h"

struct trampolines_spec {
	const struct patch_plan *plan;
	VEC(const struct patch_function *) functions; /* In order of address. */
	uint64_t bias; /* From the file's addresses to the process's. */
	uint64_t address, hook;
};

/* Fills in an empty buffer. The size of the result does not depend on the spec's addresses. */
struct tracer_error *trampolines_make(const struct trampolines_spec *spec, struct buf *ret);
