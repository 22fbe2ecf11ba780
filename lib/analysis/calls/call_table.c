#include "analysis/calls/call_table.h"

/* Where no call has returned, JSON has durations of 0 and people see none. */
static const struct column columns[] = {
	{ "calls", "Calls", CELL_COUNT },
	{ "total_ns", "Total", CELL_DURATION },
	{ "self_ns", "Self", CELL_DURATION },
	{ "p50_ns", NULL, CELL_DURATION },
	{ "p99_ns", NULL, CELL_DURATION },
	{ "max_ns", NULL, CELL_DURATION },
	{ NULL, "p50", CELL_DURATION },
	{ NULL, "p99", CELL_DURATION },
	{ NULL, "Max", CELL_DURATION },
	{ "unreturned", "No return", CELL_COUNT },
	{ "method", "By", CELL_TEXT },
	{ "object", "Object", CELL_PATH },
	{ "depth", "Depth", CELL_DEPTH },
	{ "function", "Function", CELL_FUNCTION },
	{ 0 },
};

uint32_t call_table_function(struct call_table *table, const char *name, const char *object)
{
	scoped(buf_deinit) struct buf key = { 0 };
	buf_printf(&key, "%s%c%s", name, 0, object);
	return key.failed ? 0 : intern_add(&table->functions, key.data, key.size);
}

static uint32_t node_find_or_add(struct call_table *table, uint32_t parent, uint32_t function)
{
	for (uint32_t id = parent; id; id = table->nodes.items[id].parent)
		if (table->nodes.items[id].function == function)
			return id;
	if (!vec_ensure(&table->nodes, 1))
		return 0;
	struct call_node node = { .parent = parent, .function = function };
	node.depth = parent ? table->nodes.items[parent].depth + 1 : 0;
	return vec_push(&table->nodes, node) ? (uint32_t)table->nodes.count - 1 : 0;
}

uint32_t call_table_node(struct call_table *table, uint32_t parent, uint32_t function)
{
	if (table->shape == CALLS_FLAT)
		parent = 0;
	struct map_entry *entry = map_insert(&table->node_ids, (uint64_t)parent << 32 | function);
	if (!entry || !function)
		return 0;
	if (!entry->value)
		entry->value = node_find_or_add(table, parent, function);
	return (uint32_t)entry->value;
}

static int compare_totals(const void *left, const void *right, void *arg)
{
	const struct call_node *nodes = arg;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	if (nodes[a].total_ns != nodes[b].total_ns)
		return nodes[a].total_ns < nodes[b].total_ns ? -1 : 1;
	return (a < b) - (a > b);
}

/* Links each node's children, the longest first. */
static struct tracer_error *nodes_link(struct call_node *nodes, size_t count)
{
	scoped_free uint32_t *order = calloc(count, sizeof(*order));
	if (!order)
		return tracer_error_nomem();
	for (uint32_t id = 0; id < count; id++)
		order[id] = id;
	qsort_r(order + 1, count - 1, sizeof(*order), compare_totals, nodes);
	for (size_t i = 1; i < count; i++) {
		struct call_node *node = &nodes[order[i]];
		node->next_sibling = nodes[node->parent].first_child;
		nodes[node->parent].first_child = order[i];
	}
	return NULL;
}

static const char *node_method(const struct call_node *node)
{
	if (node->by_patch)
		return node->by_uprobe ? "both" : "patch";
	return node->by_uprobe ? "uprobe" : "";
}

static void node_add_row(const struct call_table *table, const struct call_node *node,
			 struct rows *rows)
{
	const struct sketch *durations = &node->durations;
	if (!node->calls && !node->total_ns && !node->first_child)
		return;
	const char *name = (const char *)intern_get(&table->functions, node->function).data;
	uint64_t p50 = sketch_percentile(durations, 50), p99 = sketch_percentile(durations, 99);
	rows_add(rows, cell_number(node->calls), cell_number(node->total_ns),
		 cell_number(node->self_ns), cell_number(p50), cell_number(p99),
		 cell_number(durations->max), cell_number_if(durations->count, p50),
		 cell_number_if(durations->count, p99),
		 cell_number_if(durations->count, durations->max),
		 cell_number(node->calls - MIN(durations->count, node->calls)),
		 cell_text(node_method(node)), cell_text(name + strlen(name) + 1),
		 cell_number(node->depth), cell_text(name));
}

/* Such a function can seem to take nanoseconds while its caller waits for seconds. */
static void jumps_note(const struct call_table *table, struct rows *rows)
{
	const struct call_node *most = table->nodes.items;
	vec_for_each(&table->nodes, node)
		if (node->jumped > most->jumped)
			most = node;
	bool has_others = false;
	vec_for_each(&table->nodes, node)
		has_others |= node->jumped && node->function != most->function;
	if (most->jumped)
		rows_note(rows,
			  "Calls of %.100s%s ended in a tail call into a library or through a "
			  "pointer, whose time is left out.",
			  (const char *)intern_get(&table->functions, most->function).data,
			  has_others ? " and others" : "");
}

struct tracer_error *call_table_rows(struct call_table *table, struct rows *rows)
{
	rows_init(rows, columns);
	if (!table->nodes.count)
		return NULL;
	const struct call_node *nodes = table->nodes.items;
	TRY(nodes_link(table->nodes.items, table->nodes.count));
	for (uint32_t id = nodes[0].first_child; id;) {
		node_add_row(table, &nodes[id], rows);
		if (nodes[id].first_child) {
			id = nodes[id].first_child;
			continue;
		}
		while (id && !nodes[id].next_sibling)
			id = nodes[id].parent;
		id = nodes[id].next_sibling;
	}
	jumps_note(table, rows);
	return rows_error(rows);
}

void call_table_deinit(struct call_table *table)
{
	vec_for_each(&table->nodes, node)
		sketch_deinit(&node->durations);
	vec_deinit(&table->nodes);
	map_deinit(&table->node_ids);
	intern_deinit(&table->functions);
}
