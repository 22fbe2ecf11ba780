/* What the control module passes on to the one of -e insn. */
#pragma once

#include "writer/writer.h"

/* The record's thread will write these ids, its pid in the high half, into the ring. */
void insn_hello(struct writer *writer, const struct record *record, uint64_t claimed);
