/*
 * The page's flame graphs. A first pass finds the heaviest boxes, and a second adds up their own
 * weights by time, so that the page can redraw any part of the range.
 */
#include "analysis/cpu/samples.h"
#include "analysis/latency/waits.h"
#include "page/page.h"
#include "query/walk.h"
#include "text/safe.h"
#include "views/weights.h"

#define BOX_LIMIT 12000
#define ENTRY_LIMIT 60000
#define FINEST_BINS 1024
#define NAMES_BUDGET (400 * KIB)
#define NAME_COLUMNS 512

struct flame_data {
	struct page *page;
	const char *event; /* NULL unless the weights are of samples. */
	struct call_tree tree;
	/* By node: its box, or if it is too small for one, that of its nearest caller. */
	VEC(uint32_t) boxes;
	VEC(uint32_t) kept; /* By box: its node. */
	uint32_t bins;
	/* By bin << 32 | box: weights, and for the CPU how many samples have them. */
	struct map entries, counts;
};

static void flame_data_deinit(struct flame_data *flame)
{
	call_tree_deinit(&flame->tree);
	vec_deinit(&flame->boxes);
	vec_deinit(&flame->kept);
	map_deinit(&flame->entries);
	map_deinit(&flame->counts);
}

/* The least weight that leaves no more than BOX_LIMIT nodes. */
static uint64_t least_box_weight(const struct call_tree *tree)
{
	for (uint64_t least = 1;; least += least / 2 + 1) {
		size_t count = 0;
		vec_for_each(&tree->nodes, node)
			count += node->total >= least;
		if (count <= BOX_LIMIT)
			return least;
	}
}

static struct tracer_error *boxes_choose(struct flame_data *flame)
{
	const struct call_tree *tree = &flame->tree;
	uint64_t least = least_box_weight(tree);
	if (!vec_ensure(&flame->boxes, tree->nodes.count))
		return tracer_error_nomem();
	vec_for_each(&tree->order, id) {
		const struct call_node *node = &tree->nodes.items[*id];
		bool kept = *id == CALL_TREE_ROOT || node->total >= least;
		flame->boxes.items[*id] =
			kept ? (uint32_t)flame->kept.count : flame->boxes.items[node->parent];
		if (kept && !vec_push(&flame->kept, *id))
			return tracer_error_nomem();
	}
	return NULL;
}

static struct tracer_error *entry_add(struct map *entries, uint64_t bin, uint32_t box,
				      uint64_t weight)
{
	struct map_entry *entry = map_insert(entries, bin << 32 | box);
	if (!entry)
		return tracer_error_nomem();
	entry->value += weight;
	return NULL;
}

static struct tracer_error *entries_coarsen(struct map *entries)
{
	scoped(map_deinit) struct map finer = *entries;
	*entries = (struct map){ 0 };
	map_for_each(&finer, entry)
		TRY(entry_add(entries, (entry->key >> 32) / 2, (uint32_t)entry->key, entry->value));
	return NULL;
}

/* Spreads the weight evenly from start to end. */
static struct tracer_error *flame_add(struct flame_data *flame, uint32_t stack, uint64_t start,
				      uint64_t end, uint64_t weight)
{
	uint32_t node = CALL_TREE_ROOT;
	TRY(call_tree_node(&flame->tree, flame->page->reader, stack, &node));
	/* The first pass may not have had this stack: a file can grow while it is read. */
	while (node >= flame->boxes.count)
		node = flame->tree.nodes.items[node].parent;
	uint32_t last = page_bin(flame->page, end, flame->bins);
	for (uint32_t bin = page_bin(flame->page, start, flame->bins); bin <= last; bin++) {
		uint64_t next = page_bin_start(flame->page, bin + 1, flame->bins);
		uint64_t part = bin == last ? weight
					    : (uint64_t)((unsigned __int128)weight *
							 (next - start) / (end - start ?: 1));
		TRY(entry_add(&flame->entries, bin, flame->boxes.items[node], part));
		weight -= part;
		start = next;
	}
	if (flame->event)
		TRY(entry_add(&flame->counts, last, flame->boxes.items[node], 1));
	for (; flame->entries.count > ENTRY_LIMIT; flame->bins /= 2) {
		TRY(entries_coarsen(&flame->entries));
		TRY(entries_coarsen(&flame->counts));
	}
	return NULL;
}

static struct tracer_error *sample_add(void *arg, const struct tracer_event *event)
{
	struct flame_data *flame = arg;
	if (reader_string(flame->page->reader, (uint32_t)event->sample.event) != flame->event)
		return NULL;
	return flame_add(flame, (uint32_t)event->sample.stack, event->time, event->time,
			 sample_weight(event));
}

static struct tracer_error *wait_add(void *arg, const struct wait_span *span)
{
	return flame_add(arg, span->stack, span->start_ns, span->end_ns, span->weight_ns);
}

static struct tracer_error *entries_read(struct flame_data *flame, const struct weights *weights)
{
	struct page *page = flame->page;
	flame->bins = FINEST_BINS;
	if (weights->measure == MEASURE_CPU || weights->measure == MEASURE_WAITS)
		TRY(input_restart(page->input));
	if (weights->measure == MEASURE_CPU) {
		reader_keep_only(page->reader, KEEP_IDS);
		return events_for_each(page->reader, KIND_BIT(EVENT_sample), sample_add, flame);
	}
	if (weights->measure == MEASURE_WAITS)
		return waits_for_each(page->reader, wait_add, flame);
	flame->bins = 1;
	map_for_each(&weights->weights, entry)
		TRY(flame_add(flame, (uint32_t)entry->key, 0, 0, entry->value));
	return NULL;
}

static void names_put(struct flame_data *flame, const uint32_t *labels, size_t count)
{
	struct buf *out = &flame->page->data;
	scoped(buf_deinit) struct buf title = { 0 };
	json_put_open(out, "names", "[");
	size_t start = out->size;
	for (size_t columns = NAME_COLUMNS; columns; columns /= 2) {
		out->size = start;
		for (size_t i = 0; i < count; i++)
			page_put_text(flame->page, NULL,
				      bytes_of_string(labels[i] ? call_tree_title(&flame->tree,
										  labels[i], &title)
								: "all"),
				      columns);
		if (out->size - start <= NAMES_BUDGET)
			break;
	}
	text_put(out, "]");
	json_put_open(out, "kernel", "[");
	for (size_t i = 0; i < count; i++)
		if (labels[i] && (call_tree_label(&flame->tree, labels[i])->flags & FRAME_KERNEL))
			json_put_number(out, NULL, i);
	text_put(out, "]");
}

static struct tracer_error *boxes_put(struct flame_data *flame)
{
	struct buf *out = &flame->page->data;
	scoped(map_deinit) struct map indexes = { 0 };
	scoped_vec VEC(uint32_t) labels = { 0 };
	json_put_open(out, "boxes", "[");
	vec_for_each(&flame->kept, id) {
		const struct call_node *node = &flame->tree.nodes.items[*id];
		struct map_entry *index = map_insert(&indexes, node->label);
		if (!index || (!index->value && !vec_push(&labels, node->label)))
			return tracer_error_nomem();
		index->value = index->value ?: labels.count;
		json_put_number(out, NULL, flame->boxes.items[node->parent]);
		json_put_number(out, NULL, index->value - 1);
	}
	text_put(out, "]");
	names_put(flame, labels.items, labels.count);
	return NULL;
}

static struct tracer_error *flame_put(struct page *page, enum measure_id measure)
{
	scoped_weights weights = { 0 };
	if (measure == MEASURE_CPU) {
		TRY(weights_read(page->input, measure, &weights));
	} else {
		const struct rows *rows;
		TRY(page_run_view(page, measures[measure].view, measures[measure].by, &rows));
		TRY(weights_of_rows(rows, measure, &weights));
	}
	if (!weights.total)
		return NULL;
	scoped(flame_data_deinit) struct flame_data flame = { page, weights.event };
	TRY(call_tree_add_all(&flame.tree, page->reader, &weights.weights));
	TRY(call_tree_finish(&flame.tree, SIBLINGS_BY_NAME));
	TRY(boxes_choose(&flame));
	TRY(entries_read(&flame, &weights));

	struct buf *out = &page->data;
	json_put_open(out, NULL, "{");
	json_put_string(out, "measure", measure_names[measure]);
	json_put_string(out, "title", measures[measure].title);
	json_put_number(out, "bins", flame.bins);
	TRY(boxes_put(&flame));
	json_put_open(out, "entries", "[");
	map_for_each(&flame.entries, entry) {
		json_put_number(out, NULL, (uint32_t)entry->key);
		json_put_number(out, NULL, entry->key >> 32);
		json_put_number(out, NULL, entry->value);
	}
	text_put(out, "]");
	json_put_open(out, "samples", "[");
	if (flame.event)
		map_for_each(&flame.entries, entry)
			json_put_number(out, NULL, map_find(&flame.counts, entry->key)->value);
	text_put(out, "]}");
	return NULL;
}

struct tracer_error *page_put_flames(struct page *page)
{
	json_put_open(&page->data, "flames", "[");
	for (enum measure_id measure = 0; measure < MEASURE_COUNT; measure++) {
		const struct view *view = view_find(measures[measure].view, NULL);
		if (view && (view->kinds & page->totals->kinds))
			TRY(flame_put(page, measure));
	}
	text_put(&page->data, "]");
	return NULL;
}
