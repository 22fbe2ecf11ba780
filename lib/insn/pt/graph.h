/* The traced code as blocks that point to their successors, found as they are first reached. */
#pragma once

#include "insn/pt/blocks.h"

/* What a node needs from the trace to find its successor. */
enum node_exit {
	EXIT_BRANCH,
	EXIT_DIRECT, /* Nothing: a jump, or the block was merely long. */
	EXIT_DIRECT_CALL,
	EXIT_RETURN,
	EXIT_INDIRECT,
	EXIT_INDIRECT_CALL,
	EXIT_FAR,
};

struct pt_node {
	uint64_t ip;
	struct pt_node *next[2]; /* What follows in memory; the target, or the latest one. */
	uint64_t times, calls;
	const struct insn_function *enters, *leaves; /* As in struct known_block. */
	enum node_exit exit;
	uint32_t insn_count;
	const struct insn_block *block;
};

/* A zeroed one is empty. */
struct pt_graph {
	struct map spaces; /* For each, a map of its nodes by ip. */
	size_t node_count;
};

/* The node that starts at ip. NULL if there is no valid 64-bit code, or memory runs out. */
struct pt_node *pt_graph_node(struct pt_graph *graph, struct pt_blocks *blocks,
			      const struct pt_space *space, uint64_t ip);
/*
 * Decoding stops before the node, and resumes there in another turn or job, which cannot know what
 * came before and so counts a call if the node starts a function. Evens that out if it is a loop.
 */
static inline void pt_node_suspend(struct pt_node *node, const struct insn_function *leaves,
				   uint64_t weight)
{
	if (node && node->enters && node->enters == leaves)
		node->calls -= weight;
}

/* Passes on the nodes' times and calls, and frees them. */
void pt_graph_flush(struct pt_graph *graph, struct insn_stream *stream);
