/* What the printers of executed instructions share. */
#pragma once

#include "dump/dump.h"
#include "insn/branches.h"

/* Adds a branch's keys to the line. */
void dump_branch(struct dump *dump, struct insn_branch branch);
/* Finishes the stream, which may be NULL, and warns of what it could not decode. */
struct tracer_error *dump_stream_finish(struct dump *dump, struct insn_stream *stream);
