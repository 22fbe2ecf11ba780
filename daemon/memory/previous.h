/*
 * Which instruction made the access that a timer's sample caught. An interrupt is taken once the
 * instruction that held things up has retired, so it is the one before the sample's address.
 */
#pragma once

#include "x86/x86.h"

struct previous {
	uint32_t obstacle; /* The enum memory_flag that says why there is no address, or 0. */
	uint32_t distance; /* Back from the sample's address. */
	struct x86_insn insn;
};

/* function is the code of the function that holds the sample's address, at this offset. */
struct previous previous_find(struct bytes function, size_t offset);
