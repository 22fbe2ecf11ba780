/* CRuby: what the files of this folder share. */
#pragma once

#include "runtimes/chain/chain.h"
#include "runtimes/ruby/layout.h"

/*
 * An index tells which instructions start a line's entry. It has a running count of 7 bits for each
 * of the first few, and then blocks with a bit for each.
 */
#define INDEX_COUNTED 54
#define INDEX_COUNTS_IN_WORD 9
#define INDEX_COUNTS_SIZE 48
#define INDEX_BLOCK_SHIFT 9
#define INDEX_BLOCK_SIZE 80
#define INDEX_BLOCK_HEADER_SIZE 16

struct ruby {
	struct chain chain;
	uint64_t text, text_size; /* The interpreter's machine code. */
	/* Its .eh_frame_hdr, which has the start of each function; or empty. */
	uint64_t functions_address;
	struct buf functions;
};

void ruby_write_walk(const struct ruby_layout *layout, struct chain_program *program);
/* Sets the chain's loop, or its find_loop(). */
void ruby_prepare_loop(struct runtime_process *process, struct ruby *ruby);
chain_describe_fn ruby_describe;
