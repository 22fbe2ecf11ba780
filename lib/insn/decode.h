/* What arch/x86_64/x86.h does not cover: 32-bit code, which PT also traces, and far returns. */
#pragma once

#include "arch/x86_64/x86.h"
#include "insn/stream.h"

/* Sets size and what follows it in struct insn from the first bytes of code. False if invalid. */
bool insn_decode(struct insn *insn, struct bytes code);
void insn_format(const struct insn *insn, char text[X86_TEXT_SIZE]);
