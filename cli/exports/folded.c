/* A line for each stack: its functions from the outermost, with semicolons, then its weight. */
#include "exports/export.h"
#include "print/cell.h"
#include "text/safe.h"
#include "views/weights.h"

static struct tracer_error *folded_write(struct input *input, FILE *out)
{
	scoped_weights weights = { 0 };
	scoped_call_tree tree = { LABEL_NAME };
	TRY(weights_read_chosen(input, &weights));
	TRY(call_tree_add_all(&tree, input->reader,
			      weights.uniform ? &weights.counts : &weights.weights));
	TRY(call_tree_finish(&tree, SIBLINGS_BY_NAME));

	/* In depth-first order, a node's line starts as its parent's did. */
	scoped_free size_t *path_sizes = calloc(tree.nodes.count, sizeof(*path_sizes));
	scoped(buf_deinit) struct buf line = { 0 };
	if (!path_sizes)
		return tracer_error_nomem();
	for (size_t i = 1; i < tree.order.count; i++) {
		const struct call_node *node = &tree.nodes.items[tree.order.items[i]];
		line.size = path_sizes[node->depth - 1];
		text_put(&line, node->depth > 1 ? ";" : "");
		text_put_escaping(&line, bytes_of_string(call_tree_function(&tree, node->label)),
				  ";");
		path_sizes[node->depth] = line.size;
		if (!node->self)
			continue;
		text_put(&line, " ");
		text_put_decimal(&line, node->self);
		text_put(&line, "\n");
		TRY(print_flush(&line, out));
	}
	return NULL;
}

static const struct exporter folded_exporter = {
	"folded",
	"a line for each stack, for flame graph tools",
	measure_options,
	.write = folded_write,
};
REGISTER(exporters, folded_exporter);
