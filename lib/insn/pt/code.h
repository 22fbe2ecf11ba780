/* An object's code and functions, as a trace stores them for PT; see wire/events/pt.h. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/vec.h"

struct code_range {
	uint64_t offset, address;
	struct bytes code;
};

struct code_symbol {
	uint64_t offset, size;
	struct bytes name;
};

/* It points into the attachment. A zeroed one is empty. */
struct pt_code {
	VEC(struct code_range) ranges;
	VEC(struct code_symbol) symbols;
};

/* Fills in an empty one. */
struct tracer_error *pt_code_parse(struct bytes attachment, struct pt_code *ret);
void pt_code_deinit(struct pt_code *code);

/* The code from this offset to the end of its range; empty if there is none. */
struct bytes pt_code_at(const struct pt_code *code, uint64_t offset);
/* The address that objdump gives the code at this offset. */
uint64_t pt_code_address(const struct pt_code *code, uint64_t offset);
/* NULL if no function holds the offset. */
const struct code_symbol *pt_code_symbol(const struct pt_code *code, uint64_t offset);
