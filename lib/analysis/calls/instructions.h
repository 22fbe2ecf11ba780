/* Counts of executed instructions, from PT or an exact trace. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

enum insn_grouping {
	INSN_BY_FUNCTION,
	INSN_BY_MNEMONIC,
	INSN_BY_CATEGORY,
};

struct tracer_error *instructions_analyze(struct tracer_reader *reader, enum insn_grouping grouping,
					  struct rows *rows);
