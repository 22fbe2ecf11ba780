/* Kinds 56-63: exact instruction traces. tracer-insn(7) gives the encoding of every field. */
#pragma once

/* clang-format off */
#define INSN_EVENTS(X) \
	/* \
	 * Instructions that run one after the other. Ids count from 0 in each epoch, and an epoch \
	 * lies in one segment. frames has one frame an instruction, the last innermost. \
	 */ \
	X(56, insn_block, F(UINT, epoch) F(DELTA, id) F(ADDR, ip) F(UINT, flow) F(STACK, frames) \
			  F(DATA, shape)) \
	/* What a thread executed up to the event's time. It needs no other run to be decoded. */ \
	X(57, insn_run, F(UINT, epoch) F(UINT, start) F(UINT, instructions) F(UINT, every) \
			F(DATA, blocks) F(DATA, steps) F(DATA, masks) F(DATA, changes) \
			F(DATA, pages)) \
	/* The variables of the file that the process has mapped at addr. */ \
	X(58, insn_globals, F(ADDR, addr) F(UINT, size) F(ADDR, attachment))
/* clang-format on */

/* How a run follows the previous one of its thread. */
enum run_start {
	RUN_CONTINUES,
	RUN_AFTER_GAP,
	RUN_AFTER_SIGNAL, /* A handler was entered, or has returned. */
};

/* What a block's last instruction is. */
enum block_flow {
	BLOCK_OTHER,
	BLOCK_CALL,
	BLOCK_RETURN,
};

/* An access is described by its size, shifted, and these. */
enum slot_flag {
	SLOT_WRITE = 1,
	SLOT_NO_VALUE = 2,
};
#define SLOT_SIZE_SHIFT 2

#define BLOCK_INSN_LIMIT 128
#define BLOCK_SLOT_LIMIT 1024
#define BLOCK_PAIR_LIMIT 2048
#define RUN_BLOCK_LIMIT 65536
#define RUN_PAGE_SHIFT 12 /* The format's unit of physical addresses, on any machine. */

/*
 * An access takes pairs of 64-bit words: its address, its value, and padding. A pair is stored as
 * the changes in its eight 16-bit lanes since the block last ran.
 */
#define PAIR_SIZE 16
#define SLOT_PAIRS(size) ((8 + (size) + PAIR_SIZE - 1) / PAIR_SIZE)
