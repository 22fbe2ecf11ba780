/* What never varies about a block: its instructions and their accesses' sizes. Needs no libc. */
#pragma once

#include <linux/types.h>

#include "base/bytes.h"
#include "wire/events/insn.h"

#define SHAPE_CODE_LIMIT 15

struct shape_insn {
	uint64_t ip;
	uint8_t size;
	uint8_t code[SHAPE_CODE_LIMIT];
};

/* An access that an instruction can make. */
struct slot {
	uint16_t size;
	uint16_t insn;
	uint16_t pair; /* Where its words start among the block's. */
	uint8_t flags; /* enum slot_flag */
};

struct shape {
	uint32_t insn_count, slot_count, pair_count;
	struct shape_insn insns[BLOCK_INSN_LIMIT];
	struct slot slots[BLOCK_SLOT_LIMIT];
};

static inline void shape_clear(struct shape *shape)
{
	shape->insn_count = shape->slot_count = shape->pair_count = 0;
}

/* These two are false, and add nothing, where a limit would be passed. */
static inline bool shape_add_insn(struct shape *shape, uint64_t ip, struct bytes code)
{
	if (shape->insn_count == BLOCK_INSN_LIMIT || !code.size || code.size > SHAPE_CODE_LIMIT)
		return false;
	struct shape_insn *insn = &shape->insns[shape->insn_count++];
	*insn = (struct shape_insn){ .ip = ip, .size = (uint8_t)code.size };
	memcpy(insn->code, code.data, code.size);
	return true;
}

/* Adds an access to the last instruction. */
static inline bool shape_add_slot(struct shape *shape, uint64_t size, unsigned flags)
{
	if (shape->slot_count == BLOCK_SLOT_LIMIT || !size || size > UINT16_MAX ||
	    shape->pair_count + SLOT_PAIRS(size) > BLOCK_PAIR_LIMIT)
		return false;
	shape->slots[shape->slot_count++] = (struct slot){
		.size = (uint16_t)size,
		.insn = (uint16_t)(shape->insn_count - 1),
		.pair = (uint16_t)shape->pair_count,
		.flags = (uint8_t)flags,
	};
	shape->pair_count += SLOT_PAIRS(size);
	return true;
}

/* Reads the shape field of a block that starts at ip. False if it is malformed. */
bool shape_parse(uint64_t ip, struct bytes field, struct shape *ret);
