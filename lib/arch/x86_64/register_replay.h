/*
 * Works out what a register held before a load overwrote it, as `mov eax, [rdx+rax]` does, from the
 * instructions that computed it. It gives the exact value or none.
 */
#pragma once

#include "arch/x86_64/x86.h"

#define REPLAY_INSN_LIMIT 12

/*
 * code is up to that many instructions that certainly ran one after the other, and ends at
 * after->value[X86_RIP]. Sets the registers in the mask `wanted` to what they were before the last.
 */
bool replay_registers(struct bytes code, const struct x86_registers *after, uint32_t wanted,
		      struct x86_registers *ret);
