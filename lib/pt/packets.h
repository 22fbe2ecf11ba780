/* The places in PT's bytes from which decoding can start. */
#pragma once

#include "base/bytes.h"

/* What a PSB and the packets up to its PSBEND say. A field is 0 if they do not. */
struct psb {
	size_t offset;
	uint64_t ip, tsc;
};

/*
 * Finds the first whole PSB at or after `from`. If there is none, ret->offset is where to search
 * from once more bytes have come.
 */
bool psb_find(struct bytes trace, size_t from, struct psb *ret);

/* What psb_forge() may overwrite before the trace's first byte. */
#define PSB_FORGE_ROOM 64

/*
 * libipt resumes only at a PSB, which can be 16 KiB away. This finds the first packet at or after
 * `from` that holds an address, and writes an equivalent PSB over it and what precedes it. trace
 * starts with a PSB, and tsc is the time at `from`. Returns the new PSB, or the next real one if
 * that comes first, or NULL.
 */
unsigned char *psb_forge(unsigned char *trace, size_t size, size_t from, uint64_t tsc);
