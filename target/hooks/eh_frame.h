/*
 * Reads .eh_frame inside the traced program. libgcc's and libunwind's readers need libc, take locks
 * and abort on what they do not know, and none of that may happen in a hook.
 */
#pragma once

#include <stdint.h>

enum saved_how {
	SAVED_UNCHANGED,
	SAVED_AT_OFFSET, /* From the CFA. */
	SAVED_UNDEFINED,
	SAVED_OTHERWISE,
};

struct saved_register {
	enum saved_how how;
	int64_t offset;
};

/* How to get from a frame to its caller's. */
struct frame_row {
	uint64_t cfa_register;
	int64_t cfa_offset;
	struct saved_register frame_pointer, return_address;
};

enum row_result {
	ROW_FOUND,
	ROW_ABSENT,  /* The table does not cover the address. */
	ROW_COMPLEX, /* It takes more than a frame_row, as in a signal frame or a realigned one. */
};

/* index is the object's .eh_frame_hdr. */
enum row_result eh_frame_row(const uint8_t *index, uintptr_t pc, struct frame_row *ret);
