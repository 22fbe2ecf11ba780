/* CPython's tables from bytecode offsets to lines. */
#pragma once

#include "runtimes/chain/codes.h"

/*
 * Offsets are in the unit of the version's frames: instructions in 3.10, otherwise bytes. They
 * count from python_offset_bias() before the first instruction, where a frame is until it starts.
 */
bool python_lines_decode(int minor, struct bytes table, int32_t first_line, chain_lines *ret);

static inline unsigned python_offset_bias(int minor)
{
	return minor >= 11 ? 2 : 1;
}
