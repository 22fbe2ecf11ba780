/*
 * The access that a timer's sample caught. An interrupt is taken once the instruction that held
 * things up has retired, so it is the one before the sample's address.
 */
#pragma once

#include "arch/x86_64/x86.h"
#include "wire/memory_records.h"

#define LEAD_IN_SIZE 64

/* The registers of a timer's sample. Gives the stack pointer. */
uint64_t sampled_registers(const struct memory_sample_record *sample, struct x86_registers *ret);

/* What the code alone says. It holds for every sample at one address. */
struct previous {
	uint32_t obstacle; /* The enum memory_flag that says why there is no address, or 0. */
	uint32_t distance; /* Back from the sample's address. */
	struct x86_insn insn;
	/* The instructions that must have run just before the sample, this one included. */
	uint32_t lead_in_size;
	unsigned char lead_in[LEAD_IN_SIZE];
};

/* function is the code of the function that holds the sample's address, at this offset. */
struct previous previous_find(struct bytes function, size_t offset);

/* The accesses, given the sample's registers. If there are none, *obstacle says why. */
size_t previous_accesses(const struct previous *previous, const struct x86_registers *sampled,
			 struct x86_access ret[X86_ACCESS_LIMIT], uint32_t *obstacle);
