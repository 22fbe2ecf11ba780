/* The functions and blocks of a stream, and how often each block ran. */
#pragma once

#include "base/intern.h"
#include "insn/stream.h"

struct block_tally {
	uint64_t calls;
	uint64_t stops[]; /* stops[i]: how often instruction i was the last of the block to run. */
};

/* It lies behind the block's instructions. */
static inline struct block_tally *block_tally(const struct insn_block *block)
{
	return (struct block_tally *)(block->insns + block->count);
}

/* A zeroed one is empty. */
struct insn_table {
	struct intern function_keys, block_keys;
	VEC(struct insn_function *) functions;
	VEC(struct insn_block *) blocks;
	struct buf key;
};

const struct insn_function *insn_table_function(struct insn_table *table, const char *name,
						const char *object);
const struct insn_block *insn_table_block(struct insn_table *table, const struct insn *insns,
					  uint32_t count);
void insn_table_deinit(struct insn_table *table);
