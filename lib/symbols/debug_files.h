/* Finds the files that hold what was stripped from an object. */
#pragma once

#include <limits.h>

#include "symbols/elf_file.h"
#include "symbols/finder.h"

/*
 * The separate debug file, by build id, by .gnu_debuglink, or from a server. binary is closed if
 * the object's own file is not at hand. Leaves *ret closed, and path empty, if there is none.
 */
void debug_file_find(struct finder *finder, const struct object *object,
		     const struct elf_file *binary, struct elf_file *ret, char path[PATH_MAX]);

/* The file into which dwz moved what `debug`, found at debug_path, shares with others. */
void debug_file_find_shared(struct finder *finder, const struct object *object,
			    const struct elf_file *debug, const char *debug_path,
			    struct elf_file *ret);

/* The symbols that MiniDebugInfo keeps, compressed, inside the binary. */
void debug_file_unpack_mini(const struct elf_file *binary, struct elf_file *ret);
