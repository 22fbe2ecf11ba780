// SPDX-License-Identifier: GPL-2.0-or-later
/* Finds the entries of --within's function. */
#include "tool.h"

#include <pub_tool_debuginfo.h>
#include <pub_tool_seqmatch.h>

/* Valgrind reads no symbols from a file that has no data, and knows one name for each address. */
static Bool is_listed(Addr ip)
{
	const NSegment *segment = VG_(am_find_nsegment)(ip);
	HChar *next;
	if (!tool.entries || !segment || segment->ino != VG_(strtoull10)(tool.entries, &next))
		return False;
	while (*next)
		if (VG_(strtoull10)(next + 1, &next) ==
		    ip - segment->start + (ULong)segment->offset)
			return True;
	return False;
}

/* A C++ function's parameters, and a symbol's version, need not be given. */
static Bool has_name(Addr ip)
{
	const HChar *name;
	if (!VG_(get_fnname_if_entry)(VG_(current_DiEpoch)(), ip, &name))
		return False;
	SizeT length = VG_(strlen)(tool.within);
	if (!VG_(strncmp)(name, tool.within, length) &&
	    (name[length] == '(' || name[length] == '@'))
		return True;
	return VG_(string_match)(tool.within, name);
}

Bool within_starts_at(Addr ip)
{
	return is_listed(ip) || has_name(ip);
}
