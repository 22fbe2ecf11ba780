/* Counts by place in a file, whichever block or process an instruction ran in. */
#pragma once

#include "insn/stream.h"

/* Like insn_stream_counts(), but calls fn once for each address of each function. */
struct tracer_error *insn_counts_by_address(
	const struct insn_stream *stream,
	struct tracer_error *(*fn)(void *arg, const struct insn *insn, uint64_t times), void *arg);
