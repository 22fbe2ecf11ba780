/* One decoding thread's view of the traced code: libipt's images, and the blocks seen in them. */
#pragma once

#include <intel-pt.h>

#include "insn/pt/sideband.h"
#include "insn/stream.h"

/* The stored code of all objects, in a file because libipt caches blocks only for files. */
struct pt_code_file {
	char path[32];
	const unsigned char *mapped;
};

/* More blocks than this with no packet between them are a loop that the real code had not. */
#define BLIND_BLOCK_LIMIT (1u << 16)

struct known_block {
	uint64_t ip, shape;
	const struct insn_block *block;
	/* For insn_enters() without a visit to the block: equal values are a loop, not a call. */
	const struct insn_function *enters; /* NULL unless it starts a function. */
	const struct insn_function *leaves; /* NULL if it ends in a call. */
	uint64_t times, calls;
};

struct pt_blocks {
	struct insn_stream *stream;
	const struct pt_sideband *sideband;
	const struct pt_code_file *file;
	/* Not shared: libipt takes its lock at every jump between objects. */
	struct pt_image_section_cache *sections;
	size_t section_count;
	struct map images; /* By space. */
	struct known_block *slots;
	size_t count, mask;
};

/* The first three fields are set, and the rest zero. */
struct tracer_error *pt_blocks_init(struct pt_blocks *blocks);
void pt_blocks_deinit(struct pt_blocks *blocks);
/* Between jobs: reports and forgets everything, if many processes have come and gone. */
struct tracer_error *pt_blocks_trim(struct pt_blocks *blocks);

/* It lasts until the next call. space may be NULL. NULL when memory runs out. */
struct pt_image *pt_blocks_image(struct pt_blocks *blocks, const struct pt_space *space);

/* Reads one instruction after another from the stored code. */
struct code_walk {
	struct insn_stream *stream;
	struct pt_region region;
	uint64_t ip;
	bool mode32;
	const struct code_symbol *symbol;
	const struct insn_function *function;
};

struct code_walk pt_blocks_walk(struct pt_blocks *blocks, const struct pt_space *space,
				uint64_t ip);
/* False if there is no valid instruction, or memory runs out. */
bool code_walk_next(struct code_walk *walk, struct insn *ret);

static inline const struct insn_function *block_enters(const struct insn_block *block)
{
	return block->insns->entry ? block->insns->function : NULL;
}

static inline const struct insn_function *block_leaves(const struct insn_block *block)
{
	const struct insn *last = &block->insns[block->count - 1];
	return last->flow == INSN_CALL ? NULL : last->function;
}

struct known_block *pt_blocks_add(struct pt_blocks *blocks, const struct pt_space *space,
				  const struct pt_block *block);

static inline uint64_t pt_block_shape(const struct pt_block *block)
{
	return (uint64_t)block->isid << 32 | (uint64_t)block->mode << 16 | block->ninsn;
}

/* The slot that has the block, or else the empty one where it belongs. */
static inline struct known_block *pt_blocks_slot(const struct pt_blocks *blocks, uint64_t ip,
						 uint64_t shape)
{
	/* Neighbours in the code stay neighbours in the table, which is kinder to the cache. */
	for (size_t i = (ip >> 1) + (ip >> 20) * 0x9e3779b1;; i++) {
		struct known_block *slot = &blocks->slots[i & blocks->mask];
		if (likely(slot->ip == ip && slot->shape == shape) || !slot->block)
			return slot;
	}
}

/* It lasts until the next call. NULL if the code is not valid, or memory runs out. */
static inline struct known_block *
pt_blocks_find(struct pt_blocks *blocks, const struct pt_space *space, const struct pt_block *block)
{
	struct known_block *slot = pt_blocks_slot(blocks, block->ip, pt_block_shape(block));
	return likely(slot->block) ? slot : pt_blocks_add(blocks, space, block);
}

/* Passes on the times and calls of all blocks. */
void pt_blocks_report(struct pt_blocks *blocks);
