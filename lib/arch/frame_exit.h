/*
 * Finds the caller of generated code, which has no unwind table, by reading ahead: it follows the
 * instructions from an address until they leave the function, and keeps track of the stack.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a value is relative to: one of these, or a register by its DWARF number. */
enum {
	FRAME_BASE_SP = 64,
	FRAME_BASE_FP,
	FRAME_BASE_UNKNOWN,
};

/* A register as it is at the start, plus the offset; if `loaded`, the word at that address. */
struct frame_value {
	int32_t offset;
	uint8_t base;
	bool loaded;
};

enum frame_exit_kind {
	EXIT_RETURNS,	    /* By a return, or a jump to an address from the stack. */
	EXIT_BUILDS_FRAME,  /* It is about to point the frame pointer at a new frame. */
	EXIT_JUMPS_AWAY,    /* To a fixed address outside the function. */
	EXIT_JUMPS_BY_DATA, /* To a computed address. */
	EXIT_NOT_FOUND,	    /* It met a call, the limit, or bytes that are no instruction. */
};

struct frame_exit {
	enum frame_exit_kind kind;
	/* The caller's registers. A jump is taken to leave the return address where a call would.
	 */
	struct frame_value ip, sp, fp;
	struct frame_value target;  /* Where EXIT_JUMPS_BY_DATA goes, if a register says so. */
	struct frame_value watched; /* The query's register, at the exit. */
};

struct frame_exit_query {
	/* False unless all was read. */
	bool (*read)(void *arg, uint64_t address, void *ret, size_t size);
	void *arg;
	uint64_t start, end; /* The function, or whatever its own jumps stay within. */
	unsigned instruction_limit;
	bool through_calls;
	/*
	 * For a function whose frame has a fixed size: that size, with the return address. It then
	 * counts as being in place after EXIT_NOT_FOUND and EXIT_JUMPS_BY_DATA.
	 */
	uint32_t frame_size;
	uint8_t watched_register;
};

/* The path that it takes is any one that the code could, so check the result before using it. */
struct frame_exit frame_exit_find(const struct frame_exit_query *query, uint64_t ip);

#define CALL_LOOKBACK 8
/* Whether a call may end with these bytes. */
bool bytes_end_call(const unsigned char bytes[CALL_LOOKBACK]);

static inline bool frame_value_is(struct frame_value value, uint8_t base)
{
	return value.base == base && !value.offset && !value.loaded;
}
