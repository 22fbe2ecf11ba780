/* Puts patches in and takes them out, with every thread stopped. */
#pragma once

#include "patch/installed.h"

struct rewrite {
	struct installed_function function;
	enum patch_refusal *outcome; /* Set when it is applied, or refused. */
	bool is_done;
};

typedef VEC(struct rewrite) rewrites;

/* Each takes several short pauses for many functions, and never divides one between two. */
struct tracer_error *patches_apply(struct inject *inject, rewrites *list);
/* With is_held, a debugger has stopped every thread, and there is no pause. */
struct tracer_error *patches_remove(struct inject *inject, rewrites *list, bool is_held);
