/*
 * Weighted stacks merged by name, from the outermost caller down. Flat profiles, trees, graphs,
 * flame graphs and diffs are all read off it. A tree owns its names, and outlives its readers.
 */
#pragma once

#include "base/intern.h"
#include "base/pair_index.h"
#include "reader/reader.h"

#define CALL_TREE_ROOT 0

/* What makes two frames the same. */
enum label_kind {
	LABEL_FUNCTION, /* Name and object; without a name, where the function starts. */
	LABEL_LINE,
	LABEL_OBJECT,
	LABEL_NAME, /* The name alone, which holds from one build to the next. */
};

struct label {
	/* For call_tree_string(); 0 where they do not count. */
	uint32_t function, object, object_name, file;
	uint32_t line;
	uint32_t flags;	  /* FRAME_KERNEL, FRAME_TRUNCATED, FRAME_RUNTIME_MASK */
	uint64_t address; /* Of a function without a name. */
	uint64_t unnamed; /* A flag, this wide so that the key has no padding. */
};

struct call_node {
	uint32_t parent, label;	   /* First, for the index. */
	uint64_t self, self_count; /* Weight, and the number of samples that have it. */
	/* From call_tree_finish(). */
	uint64_t total, total_count;
	uint64_t start;		 /* The weight to its left in a flame graph. */
	uint32_t depth;		 /* The root's is 0. */
	uint32_t position, size; /* In `order`, where its subtree takes `size` places. */
};

/* Starts zeroed, but for the first two members. */
struct call_tree {
	enum label_kind kind;
	bool strip_unknown;	     /* Unnamed frames count as their nearest named caller. */
	VEC(struct call_node) nodes; /* A parent comes before its children. */
	VEC(uint32_t) order;	     /* From call_tree_finish(): every node, depth first. */
	struct intern labels, strings;
	/* Private. */
	struct pair_index children;
	VEC(uint32_t) stack_nodes, frame_starts, frame_labels, pending;
};

#define scoped_call_tree scoped(call_tree_deinit) struct call_tree

void call_tree_deinit(struct call_tree *tree);

/* The node of a stack's innermost function. An empty stack is one unknown frame. */
struct tracer_error *call_tree_node(struct call_tree *tree, const struct tracer_reader *reader,
				    uint32_t stack, uint32_t *ret);
struct tracer_error *call_tree_add(struct call_tree *tree, const struct tracer_reader *reader,
				   uint32_t stack, uint64_t weight);
/* Adds every entry of a map from stacks to weights. */
struct tracer_error *call_tree_add_all(struct call_tree *tree, const struct tracer_reader *reader,
				       const struct map *weights);
/* The same, with the counts of the same stacks beside their weights. */
struct tracer_error *call_tree_add_counted(struct call_tree *tree,
					   const struct tracer_reader *reader,
					   const struct map *weights, const struct map *counts);
/* Call it before adding stacks of another reader. */
void call_tree_forget_reader(struct call_tree *tree);

enum sibling_order {
	SIBLINGS_BY_WEIGHT,
	SIBLINGS_BY_NAME,
};

/* Works out totals and order. Call it again after changing weights. */
struct tracer_error *call_tree_finish(struct call_tree *tree, enum sibling_order order);

/*
 * Turns a tree upside down, so that the root's children are the innermost functions and theirs the
 * callers. Branches end where they weigh less than min_weight. It is left finished.
 */
struct tracer_error *call_tree_invert(struct call_tree *tree, uint64_t min_weight);

struct label_weight {
	uint64_t self, cumul;
	uint64_t self_count, cumul_count;
	uint32_t counted_until; /* Private. */
};

/* Adds a node of a finished tree, unless it is below the last one counted. Go in `order`. */
static inline void label_weight_add(struct label_weight *weight, const struct call_node *node)
{
	weight->self += node->self;
	weight->self_count += node->self_count;
	if (node->position < weight->counted_until)
		return;
	weight->cumul += node->total;
	weight->cumul_count += node->total_count;
	weight->counted_until = node->position + node->size;
}

/* A new array by label id, in which recursion counts once. NULL when memory runs out. */
struct label_weight *call_tree_weigh_labels(const struct call_tree *tree);

static inline const struct label *call_tree_label(const struct call_tree *tree, uint32_t id)
{
	return (const void *)intern_get(&tree->labels, id).data;
}

static inline const char *call_tree_string(const struct call_tree *tree, uint32_t id)
{
	return (const char *)intern_get(&tree->strings, id).data;
}

static inline const char *call_tree_function(const struct call_tree *tree, uint32_t label)
{
	return call_tree_string(tree, call_tree_label(tree, label)->function);
}

/* The function's name, or one like "[libz.so.1+0x4f20]" that is made in scratch. */
const char *call_tree_title(const struct call_tree *tree, uint32_t label, struct buf *scratch);

static inline uint64_t call_tree_total(const struct call_tree *tree)
{
	return tree->nodes.items[CALL_TREE_ROOT].total;
}
