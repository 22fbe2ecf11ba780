#include "exports/export.h"
#include "print/cell.h"
#include "print/flame.h"
#include "text/safe.h"
#include "text/units.h"
#include "views/weights.h"

struct weighed_tree {
	struct call_tree tree;
	enum cell_type type;
};

static void weighed_tree_deinit(struct weighed_tree *weighed)
{
	call_tree_deinit(&weighed->tree);
}

static void weight_describe(void *arg, uint32_t node, struct buf *text,
			    char colour[FLAME_COLOUR_SIZE])
{
	const struct weighed_tree *weighed = arg;
	uint64_t weight = weighed->tree.nodes.items[node].total;
	uint64_t count = weighed->tree.nodes.items[node].total_count;
	cell_put_text(text, NULL, weighed->type,
		      cell_number(weighed->type == CELL_COUNT ? count : weight), SIZE_MAX);
	buf_printf(text, "%s, %.2f%%", weighed->type == CELL_COUNT ? " samples" : "",
		   percent_of(weight, call_tree_total(&weighed->tree)));
}

static struct tracer_error *flamegraph_write(struct input *input, FILE *out)
{
	scoped_weights weights = { 0 };
	TRY(weights_read_chosen(input, &weights));
	const struct measure *measure = &measures[weights.measure];
	scoped(weighed_tree_deinit) struct weighed_tree weighed = { { LABEL_FUNCTION },
								    measure->type };
	TRY(call_tree_add_counted(&weighed.tree, input->reader, &weights.weights, &weights.counts));
	TRY(call_tree_finish(&weighed.tree, SIBLINGS_BY_NAME));

	scoped(buf_deinit) struct buf title = { 0 };
	buf_printf(&title, "%s: %s", basename(input->name), measure->title);
	if (weights.event && *weights.event)
		buf_printf(&title, " (%s)", weights.event);
	if (tracer_reader_lost(input->reader) || tracer_reader_warning(input->reader))
		text_put(&title, ", from a trace with parts missing");
	return flame_print(
		&(struct flame){ &weighed.tree, text_string(&title), weight_describe, &weighed },
		out);
}

static const struct exporter flamegraph_exporter = {
	"flamegraph",	  "an SVG flame graph, with zoom and search", measure_options, true,
	flamegraph_write,
};
REGISTER(exporters, flamegraph_exporter);
