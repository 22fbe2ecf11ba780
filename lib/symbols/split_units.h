/* Split DWARF: a unit whose entries the compiler left in a .dwo file. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/finder.h"

/* Gives the root of the entries for a skeleton's root. False if it is none, or they are not found.
 */
bool split_unit_find(struct finder *finder, const struct object *object, Dwarf_Die *skeleton,
		     Dwarf_Die *ret);
