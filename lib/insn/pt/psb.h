/* A PSB is a packet from which decoding can start. */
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
