/* Inlined functions, files and lines, from DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "base/intern.h"
#include "symbols/finder.h"
#include "symbols/ranges.h"

struct source_unit;

/* A zeroed one knows nothing. */
struct source_lines {
	struct ranges unit_ranges;
	VEC(struct source_unit *) units;
	struct intern paths;
	struct finder *finder; /* For split units; may be NULL. */
	const struct object *object;
};

/* Borrows all three. Each unit's functions are read when an address first falls in it. */
void source_lines_init(struct source_lines *lines, Dwarf *dwarf, struct finder *finder,
		       const struct object *object);
void source_lines_deinit(struct source_lines *lines);

/*
 * The functions at the address, innermost first and still mangled, and how many they are. Each
 * but the first has the line of its call to the one before. The text lasts as long as lines.
 */
uint32_t source_lines_find(struct source_lines *lines, uint64_t address,
			   struct source_name names[INLINE_DEPTH_LIMIT]);
