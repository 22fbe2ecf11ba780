/* What a command's executable says about how it can be traced. */
#pragma once

#include <stdbool.h>

/* Both are false for a script, and for a file that cannot be read. */
struct program_facts {
	bool calls_tracer_start;
	/* It is static or set-id, or has a malloc that a preloaded one would not replace. */
	bool defeats_preload;
};

struct program_facts program_inspect(const char *path);
