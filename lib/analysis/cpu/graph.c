/* The heaviest functions, and the calls between them. */
#include "analysis/cpu/profile.h"
#include "text/units.h"

/* An edge may weigh this much less than the lightest function that is shown. */
#define EDGE_FRACTION 5

static const struct column graph_columns[] = {
	{ "id", "Id", CELL_ID },
	{ "function", NULL, CELL_TEXT },
	{ "title", "Function", CELL_FUNCTION },
	{ "object", "Object", CELL_PATH },
	{ "self", "Self", CELL_COUNT },
	{ "cumul", "Cumul", CELL_COUNT },
	{ "self_weight", NULL, CELL_COUNT },
	{ "cumul_weight", NULL, CELL_COUNT },
	{ "caller_id", "Caller's id", CELL_ID },
	{ "caller", "Caller", CELL_TEXT },
	{ "indirect", "Through others", CELL_FLAG },
	{ 0 },
};

struct edge {
	uint32_t caller, callee; /* Labels. */
	struct label_weight weight;
	bool direct; /* At least once, with no hidden function in between. */
};

struct graph {
	struct call_tree tree;
	struct label_weight *weights;
	bool *shown; /* By label. */
	struct map edge_indexes;
	VEC(struct edge) edges;
};

static void graph_deinit(struct graph *graph)
{
	call_tree_deinit(&graph->tree);
	free(graph->weights);
	free(graph->shown);
	map_deinit(&graph->edge_indexes);
	vec_deinit(&graph->edges);
}

/* Self counts again, so that a long chain of callers does not crowd out where the time is spent. */
static int label_compare(const void *left, const void *right, void *arg)
{
	const struct label_weight *weights = arg;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	uint64_t a_rank = weights[a].cumul + 4 * weights[a].self;
	uint64_t b_rank = weights[b].cumul + 4 * weights[b].self;
	return a_rank != b_rank ? (a_rank > b_rank ? -1 : 1) : (a > b) - (a < b);
}

static struct tracer_error *graph_choose(struct graph *graph, double min_weight, size_t max_nodes)
{
	uint32_t count = intern_count(&graph->tree.labels);
	scoped_free uint32_t *ranked = calloc((size_t)count + 1, sizeof(*ranked));
	graph->weights = call_tree_weigh_labels(&graph->tree);
	graph->shown = calloc((size_t)count + 1, sizeof(*graph->shown));
	if (!ranked || !graph->weights || !graph->shown)
		return tracer_error_nomem();
	size_t heavy = 0;
	for (uint32_t id = 1; id <= count; id++)
		if (graph->weights[id].cumul && (double)graph->weights[id].cumul >= min_weight)
			ranked[heavy++] = id;
	qsort_r(ranked, heavy, sizeof(*ranked), label_compare, graph->weights);
	for (size_t i = 0; i < MIN(heavy, max_nodes); i++)
		graph->shown[ranked[i]] = true;
	return NULL;
}

static struct edge *graph_edge(struct graph *graph, uint32_t caller, uint32_t callee)
{
	struct map_entry *index = map_insert(&graph->edge_indexes, (uint64_t)caller << 32 | callee);
	if (!index || (!index->value && !vec_push(&graph->edges, (struct edge){ caller, callee })))
		return NULL;
	index->value = index->value ?: graph->edges.count;
	return &graph->edges.items[index->value - 1];
}

static struct tracer_error *graph_connect(struct graph *graph)
{
	const struct call_tree *tree = &graph->tree;
	/* For each node, the nearest label on the way to the root that is shown. */
	scoped_free uint32_t *nearest = calloc(tree->nodes.count, sizeof(*nearest));
	if (!nearest)
		return tracer_error_nomem();
	for (size_t i = 1; i < tree->order.count; i++) {
		const struct call_node *node = &tree->nodes.items[tree->order.items[i]];
		uint32_t caller = nearest[node->parent];
		nearest[tree->order.items[i]] = graph->shown[node->label] ? node->label : caller;
		if (!caller || !graph->shown[node->label])
			continue;
		struct edge *edge = graph_edge(graph, caller, node->label);
		if (!edge)
			return tracer_error_nomem();
		label_weight_add(&edge->weight, node);
		edge->direct |= tree->nodes.items[node->parent].label == caller;
	}
	return NULL;
}

static void graph_add_row(const struct call_tree *tree, const struct edge *edge, struct rows *rows)
{
	scoped(buf_deinit) struct buf title = { 0 };
	uint32_t id = edge->callee, caller = edge->caller;
	rows_add(rows, cell_number(id), cell_text(call_tree_function(tree, id)),
		 cell_text(call_tree_title(tree, id, &title)),
		 cell_text(call_tree_string(tree, call_tree_label(tree, id)->object)),
		 cell_number(edge->weight.self_count), cell_number(edge->weight.cumul_count),
		 cell_number(edge->weight.self), cell_number(edge->weight.cumul),
		 cell_number_if(caller, caller),
		 cell_text(caller ? call_tree_function(tree, caller) : NULL),
		 cell_number_if(caller, !edge->direct));
}

struct tracer_error *profile_graph(struct tracer_reader *reader,
				   const struct profile_options *options, struct rows *rows)
{
	rows_init(rows, graph_columns);
	scoped(graph_deinit) struct graph graph = { { LABEL_FUNCTION, options->strip_unknown } };
	TRY(profile_read(reader, options->event, &graph.tree, rows));
	double min_weight = (double)call_tree_total(&graph.tree) * options->min_percent / 100;
	TRY(graph_choose(&graph, min_weight, options->max_nodes));
	TRY(graph_connect(&graph));

	for (uint32_t id = 1; id <= intern_count(&graph.tree.labels); id++)
		if (graph.shown[id])
			graph_add_row(&graph.tree, &(struct edge){ 0, id, graph.weights[id] },
				      rows);
	rows_sort(rows, "cumul_weight");
	vec_for_each(&graph.edges, edge)
		if ((double)edge->weight.cumul * EDGE_FRACTION >= min_weight)
			graph_add_row(&graph.tree, edge, rows);
	return rows_error(rows);
}
