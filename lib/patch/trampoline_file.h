/*
 * Wraps trampolines as an ELF file. Its unwind table makes each look like a signal handler that has
 * interrupted the original instruction, so that a sample there has the program's whole stack.
 */
#pragma once

#include "arch/patching.h"

uint64_t trampoline_file_code_offset(size_t table_size);
/* Takes an empty buffer. */
void trampoline_file_put(struct buf *out, struct bytes table, const struct assembly *assembly);
