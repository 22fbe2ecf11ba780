/* From one frame's registers to its caller's. What is particular to x86 is behind this header. */
#pragma once

#include "unwind/unwinder.h"

/* Which DWARF numbers the registers with a role have, and the size of a word. */
struct machine {
	uint8_t word_size, sp, fp, ip;
};

struct walk {
	struct machine machine;
	uint64_t registers[UNWIND_REGISTER_COUNT]; /* By the machine's numbers. */
	bool ip_is_return;
	bool followed_frame_pointer; /* In the last step. */
	const struct stack_snapshot *snapshot;
	struct stack_piece piece; /* The one that was read last. */
	bool missed;		  /* A read found nothing, at missed_address. */
	uint64_t missed_address;
};

enum step {
	STEP_DONE,
	STEP_OUTERMOST,
	STEP_FAILED, /* The registers are as they were. */
};

/* What a step may ask about the process's code. */
struct code_reader {
	bool (*is_code)(struct code_reader *reader, uint64_t address);
	/* The byte at the address, with RULE_CODE_MARGIN more on each side; or NULL. */
	const unsigned char *(*bytes)(struct code_reader *reader, uint64_t address);
};

void walk_init(struct walk *walk, const struct stack_snapshot *snapshot);
bool walk_read_slowly(struct walk *walk, uint64_t address, uint64_t *ret);

/* Reads one word of the stack. */
static inline bool walk_read(struct walk *walk, uint64_t address, uint64_t *ret)
{
	uint64_t offset = address - walk->piece.address;
	size_t size = walk->piece.bytes.size;
	if (unlikely(offset >= size || size - offset < 8 || walk->machine.word_size != 8))
		return walk_read_slowly(walk, address, ret);
	memcpy(ret, walk->piece.bytes.data + offset, 8);
	return true;
}

/* Follows a rule that is not empty; see symbols/rules.h. */
enum step step_by_rule(struct walk *walk, struct bytes rule, struct code_reader *code);
/* For code without rules: by the frame pointer, or by the top of the stack before it is set up. */
enum step step_by_convention(struct walk *walk, struct code_reader *code);
/* For a PLT stub. */
enum step step_from_stub(struct walk *walk, struct code_reader *code);

/* Whether a call instruction may end with this byte, which has RULE_CODE_MARGIN before it. */
bool may_end_call(const unsigned char *last);

/* Evaluates a DWARF expression, in the encoding of symbols/rules.h. */
bool expression_evaluate(struct walk *walk, struct bytes operations, uint64_t cfa, uint64_t *ret);
