#include "analysis/cpu/call_tree.h"

#include <inttypes.h>

#include "text/safe.h"

#define UNKNOWN "[unknown]"

void call_tree_forget_reader(struct call_tree *tree)
{
	vec_deinit(&tree->stack_nodes);
	vec_deinit(&tree->frame_starts);
	vec_deinit(&tree->frame_labels);
	vec_deinit(&tree->pending);
}

void call_tree_deinit(struct call_tree *tree)
{
	call_tree_forget_reader(tree);
	vec_deinit(&tree->nodes);
	vec_deinit(&tree->order);
	intern_deinit(&tree->labels);
	intern_deinit(&tree->strings);
	pair_index_deinit(&tree->children);
}

static bool string_keep(struct call_tree *tree, const char *string, uint32_t *ret)
{
	*ret = intern_add(&tree->strings, string, strlen(string));
	return *ret;
}

/* 0 when memory runs out. */
static uint32_t label_of_frame(struct call_tree *tree, const struct tracer_reader *reader,
			       const struct frame *frame, uint32_t name_index)
{
	const struct frame_name *name = &frame->names[name_index];
	struct label label = { .flags = frame->flags & (FRAME_KERNEL | FRAME_TRUNCATED) };
	bool ok = true;
	const char *object = reader_string(reader, frame->object);
	if (tree->kind != LABEL_NAME)
		ok &= string_keep(tree, object, &label.object) &&
		      string_keep(tree, reader_object_name(reader, object), &label.object_name);
	if (tree->kind == LABEL_OBJECT) {
		label.unnamed = !frame->object;
	} else {
		ok &= string_keep(tree, reader_function(reader, frame, name_index),
				  &label.function);
		label.flags |= frame->flags & FRAME_RUNTIME_MASK;
		label.unnamed = !name->function && !(frame->flags & FRAME_TRUNCATED);
		label.address =
			label.unnamed && tree->kind != LABEL_NAME ? frame->function_address : 0;
	}
	if (tree->kind == LABEL_NAME)
		label.flags &= FRAME_TRUNCATED;
	if (tree->kind == LABEL_LINE && name->file) {
		ok &= string_keep(tree, reader_string(reader, name->file), &label.file);
		label.line = name->line;
	}
	return ok ? intern_add(&tree->labels, &label, sizeof(label)) : 0;
}

static uint32_t label_of_nothing(struct call_tree *tree)
{
	struct label label = { .unnamed = true };
	if (tree->kind != LABEL_OBJECT && !string_keep(tree, UNKNOWN, &label.function))
		return 0;
	if (tree->kind != LABEL_NAME && !string_keep(tree, "", &label.object))
		return 0;
	label.object_name = label.object;
	return intern_add(&tree->labels, &label, sizeof(label));
}

/* The labels of a frame's functions, innermost first. NULL when memory runs out. */
static const uint32_t *labels_of_frame(struct call_tree *tree, const struct tracer_reader *reader,
				       uint32_t id)
{
	if (!vec_ensure(&tree->frame_starts, (size_t)id + 1))
		return NULL;
	if (!tree->frame_starts.items[id]) {
		const struct frame *frame = reader_frame(reader, id);
		size_t start = tree->frame_labels.count;
		for (uint32_t i = 0; i < frame->name_count; i++) {
			uint32_t label = label_of_frame(tree, reader, frame, i);
			if (!label || !vec_push(&tree->frame_labels, label))
				return NULL;
		}
		tree->frame_starts.items[id] = (uint32_t)start + 1;
	}
	return tree->frame_labels.items + tree->frame_starts.items[id] - 1;
}

/* Moves *node to its child with this label. False when memory runs out. */
static bool node_descend(struct call_tree *tree, uint32_t *node, uint32_t label)
{
	if (tree->strip_unknown && call_tree_label(tree, label)->unnamed)
		return true;
	/* The root is nobody's child, so the rows start after it. */
	uint32_t *child =
		pair_index_slot(&tree->children, tree->nodes.items + 1, sizeof(struct call_node),
				tree->nodes.count - 1, *node, label);
	if (!child)
		return false;
	if (!*child) {
		if (!vec_push(&tree->nodes, (struct call_node){ .parent = *node, .label = label }))
			return false;
		*child = (uint32_t)tree->nodes.count - 1;
	}
	*node = *child;
	return true;
}

/* stack_nodes remembers each stack's node, plus 1, so that shared callers are walked once. */
static bool stack_descend(struct call_tree *tree, const struct tracer_reader *reader,
			  uint32_t stack, uint32_t *node)
{
	if (!vec_ensure(&tree->stack_nodes, (size_t)stack + 1))
		return false;
	tree->pending.count = 0;
	for (; stack && !tree->stack_nodes.items[stack];
	     stack = reader_stack(reader, stack).callers)
		if (!vec_push(&tree->pending, stack))
			return false;
	*node = stack ? tree->stack_nodes.items[stack] - 1 : CALL_TREE_ROOT;
	while (tree->pending.count) {
		stack = tree->pending.items[--tree->pending.count];
		uint32_t frame = reader_stack(reader, stack).frame;
		const uint32_t *labels = labels_of_frame(tree, reader, frame);
		for (uint32_t i = reader_frame(reader, frame)->name_count; i--;)
			if (!labels || !node_descend(tree, node, labels[i]))
				return false;
		tree->stack_nodes.items[stack] = *node + 1;
	}
	return true;
}

struct tracer_error *call_tree_node(struct call_tree *tree, const struct tracer_reader *reader,
				    uint32_t stack, uint32_t *ret)
{
	uint32_t node;
	if (!vec_ensure(&tree->nodes, 1) || !stack_descend(tree, reader, stack, &node))
		return tracer_error_nomem();
	if (!stack) {
		uint32_t label = label_of_nothing(tree);
		if (!label || !node_descend(tree, &node, label))
			return tracer_error_nomem();
	}
	*ret = node;
	return NULL;
}

struct tracer_error *call_tree_add(struct call_tree *tree, const struct tracer_reader *reader,
				   uint32_t stack, uint64_t weight)
{
	uint32_t node = CALL_TREE_ROOT;
	TRY(call_tree_node(tree, reader, stack, &node));
	tree->nodes.items[node].self += weight;
	return NULL;
}

struct tracer_error *call_tree_add_all(struct call_tree *tree, const struct tracer_reader *reader,
				       const struct map *weights)
{
	map_for_each(weights, entry)
		TRY(call_tree_add(tree, reader, (uint32_t)entry->key, entry->value));
	return NULL;
}

struct tracer_error *call_tree_add_counted(struct call_tree *tree,
					   const struct tracer_reader *reader,
					   const struct map *weights, const struct map *counts)
{
	map_for_each(weights, entry) {
		uint32_t node = CALL_TREE_ROOT;
		TRY(call_tree_node(tree, reader, (uint32_t)entry->key, &node));
		tree->nodes.items[node].self += entry->value;
		tree->nodes.items[node].self_count += map_find(counts, entry->key)->value;
	}
	return NULL;
}

struct sibling_sort {
	const struct call_tree *tree;
	enum sibling_order order;
};

static int sibling_compare(const void *left, const void *right, void *arg)
{
	const struct sibling_sort *sort = arg;
	const struct call_node *a = &sort->tree->nodes.items[*(const uint32_t *)left];
	const struct call_node *b = &sort->tree->nodes.items[*(const uint32_t *)right];
	if (a->parent != b->parent)
		return a->parent < b->parent ? -1 : 1;
	if (sort->order == SIBLINGS_BY_WEIGHT && a->total != b->total)
		return a->total > b->total ? -1 : 1;
	return strcmp(call_tree_function(sort->tree, a->label),
		      call_tree_function(sort->tree, b->label))
		       ?: (a->label > b->label) - (a->label < b->label);
}

static void nodes_sum(struct call_tree *tree)
{
	vec_for_each(&tree->nodes, node) {
		node->total = node->self;
		node->total_count = node->self_count;
		node->size = 1;
	}
	for (size_t i = tree->nodes.count - 1; i > CALL_TREE_ROOT; i--) {
		const struct call_node *node = &tree->nodes.items[i];
		tree->nodes.items[node->parent].total += node->total;
		tree->nodes.items[node->parent].total_count += node->total_count;
		tree->nodes.items[node->parent].size += node->size;
	}
}

/* Sorted by parent, siblings are neighbours and every parent is placed before its children. */
static void nodes_place(struct call_tree *tree, const uint32_t *sorted, size_t count)
{
	const struct call_node *previous = NULL;
	for (size_t i = 0; i < count; i++) {
		struct call_node *node = &tree->nodes.items[sorted[i]];
		const struct call_node *parent = &tree->nodes.items[node->parent];
		bool first = !previous || previous->parent != node->parent;
		node->depth = parent->depth + 1;
		node->position = first ? parent->position + 1 : previous->position + previous->size;
		node->start = first ? parent->start : previous->start + previous->total;
		previous = node;
	}
}

struct tracer_error *call_tree_finish(struct call_tree *tree, enum sibling_order order)
{
	if (!vec_ensure(&tree->nodes, 1) || !vec_ensure(&tree->order, tree->nodes.count))
		return tracer_error_nomem();
	nodes_sum(tree);
	uint32_t *ids = tree->order.items;
	for (uint32_t id = 0; id < tree->nodes.count; id++)
		ids[id] = id;
	qsort_r(ids + 1, tree->nodes.count - 1, sizeof(*ids), sibling_compare,
		&(struct sibling_sort){ tree, order });
	nodes_place(tree, ids + 1, tree->nodes.count - 1);
	for (uint32_t id = 0; id < tree->nodes.count; id++)
		ids[tree->nodes.items[id].position] = id;
	return NULL;
}

/* One stack on its way from the innermost function to the root. */
struct climber {
	uint32_t old_node, new_node;
	uint64_t weight, count;
};

/* All climb one level at a time, so that a node's total is known before any goes on from it. */
static bool climbers_advance(struct call_tree *tree, const struct call_node *old_nodes,
			     struct climber *climbers, size_t *count, uint64_t min_weight)
{
	for (struct climber *climber = climbers; climber < climbers + *count; climber++) {
		if (!node_descend(tree, &climber->new_node, old_nodes[climber->old_node].label))
			return false;
		tree->nodes.items[climber->new_node].total += climber->weight;
		climber->old_node = old_nodes[climber->old_node].parent;
	}
	size_t kept = 0;
	for (struct climber *climber = climbers; climber < climbers + *count; climber++) {
		struct call_node *node = &tree->nodes.items[climber->new_node];
		if (climber->old_node == CALL_TREE_ROOT || node->total < min_weight) {
			node->self += climber->weight;
			node->self_count += climber->count;
		} else {
			climbers[kept++] = *climber;
		}
	}
	*count = kept;
	return true;
}

struct tracer_error *call_tree_invert(struct call_tree *tree, uint64_t min_weight)
{
	scoped_vec VEC(struct climber) climbers = { 0 };
	for (uint32_t id = 1; id < tree->nodes.count; id++) {
		struct climber climber = { id, CALL_TREE_ROOT, tree->nodes.items[id].self,
					   tree->nodes.items[id].self_count };
		if (climber.weight && !vec_push(&climbers, climber))
			return tracer_error_nomem();
	}
	scoped_free struct call_node *old_nodes = take_ptr(tree->nodes.items);
	vec_deinit(&tree->nodes);
	vec_deinit(&tree->order);
	pair_index_deinit(&tree->children);
	call_tree_forget_reader(tree);
	if (old_nodes && !vec_push(&tree->nodes, old_nodes[CALL_TREE_ROOT]))
		return tracer_error_nomem();
	while (climbers.count)
		if (!climbers_advance(tree, old_nodes, climbers.items, &climbers.count, min_weight))
			return tracer_error_nomem();
	return call_tree_finish(tree, SIBLINGS_BY_WEIGHT);
}

struct label_weight *call_tree_weigh_labels(const struct call_tree *tree)
{
	struct label_weight *weights = calloc(intern_count(&tree->labels) + 1, sizeof(*weights));
	for (size_t i = 1; weights && i < tree->order.count; i++) {
		const struct call_node *node = &tree->nodes.items[tree->order.items[i]];
		label_weight_add(&weights[node->label], node);
	}
	return weights;
}

const char *call_tree_title(const struct call_tree *tree, uint32_t id, struct buf *scratch)
{
	const struct label *label = call_tree_label(tree, id);
	const char *object = call_tree_string(tree, label->object_name);
	if (!label->unnamed || !*object)
		return call_tree_string(tree, label->function);
	scratch->size = 0;
	if (label->address)
		buf_printf(scratch, "[%s+0x%" PRIx64 "]", object, label->address);
	else
		buf_printf(scratch, "[unknown in %s]", object);
	return text_string(scratch);
}
