#include "insn/pt/graph.h"

#include "base/map_owned.h"

#define NODE_INSN_LIMIT 64

static enum node_exit exit_of(const struct insn *last)
{
	switch (last->flow) {
	case INSN_PLAIN:
		return EXIT_DIRECT;
	case INSN_BRANCH:
		return EXIT_BRANCH;
	case INSN_JUMP:
		return last->target ? EXIT_DIRECT : EXIT_INDIRECT;
	case INSN_CALL:
		/* A call of the next instruction never returns, and the CPU does not note it. */
		if (last->target == last->ip + last->size)
			return EXIT_DIRECT;
		return last->target ? EXIT_DIRECT_CALL : EXIT_INDIRECT_CALL;
	case INSN_RETURN:
		return EXIT_RETURN;
	default:
		return EXIT_FAR;
	}
}

static const struct insn_block *read_block(struct pt_blocks *blocks, const struct pt_space *space,
					   uint64_t ip)
{
	struct insn insns[NODE_INSN_LIMIT];
	struct code_walk walk = pt_blocks_walk(blocks, space, ip);
	uint32_t count = 0;
	while (count < NODE_INSN_LIMIT && code_walk_next(&walk, &insns[count]))
		if (insns[count++].flow != INSN_PLAIN)
			break;
	return count ? insn_stream_block(blocks->stream, insns, count) : NULL;
}

struct pt_node *pt_graph_node(struct pt_graph *graph, struct pt_blocks *blocks,
			      const struct pt_space *space, uint64_t ip)
{
	struct map *nodes = map_get_zeroed(&graph->spaces, (uintptr_t)space, sizeof(*nodes));
	struct pt_node *node = nodes ? map_get(nodes, ip) : NULL;
	if (node || !nodes)
		return node;
	const struct insn_block *block = read_block(blocks, space, ip);
	if (!block || !(node = map_get_zeroed(nodes, ip, sizeof(*node))))
		return NULL;
	*node = (struct pt_node){
		.ip = ip,
		.enters = block_enters(block),
		.leaves = block_leaves(block),
		.exit = exit_of(&block->insns[block->count - 1]),
		.insn_count = block->count,
		.block = block,
	};
	graph->node_count++;
	return node;
}

void pt_graph_flush(struct pt_graph *graph, struct insn_stream *stream)
{
	map_for_each(&graph->spaces, space) {
		struct map *nodes = space->pointer;
		map_for_each(nodes, entry) {
			const struct pt_node *node = entry->pointer;
			insn_stream_count(stream, node->block, node->block->count, node->times,
					  node->calls);
		}
		map_free_all(nodes);
	}
	map_free_all(&graph->spaces);
	graph->node_count = 0;
}
