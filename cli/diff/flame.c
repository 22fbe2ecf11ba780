/* The differential flame graph. */
#include "print/flame.h"

#include <math.h>

#include "diff/sections.h"
#include "page/page.h"
#include "text/safe.h"
#include "views/weights.h"

/* Widths are whole numbers, so each side's samples are scaled to this sum. */
#define SIDE_WIDTH 1e12
#define FULL_COLOUR_PERCENT 20

struct flame_diff {
	struct call_tree tree;
	struct comparison comparison; /* Its items are by node. */
};

static void flame_diff_deinit(struct flame_diff *flame)
{
	call_tree_deinit(&flame->tree);
	comparison_deinit(&flame->comparison);
}

static struct tracer_error *side_add(struct flame_diff *flame, struct input *input, enum side side)
{
	scoped_weights weights = { 0 };
	TRY(weights_read(input, MEASURE_CPU, &weights));
	flame->comparison.totals[side].value = (double)weights.count;
	call_tree_forget_reader(&flame->tree);
	map_for_each(&weights.weights, entry) {
		uint32_t node = CALL_TREE_ROOT;
		TRY(call_tree_node(&flame->tree, input->reader, (uint32_t)entry->key, &node));
		if (!vec_ensure(&flame->comparison.items, flame->tree.nodes.count))
			return tracer_error_nomem();
		/* In samples of the mean weight, so that the two sides' events need not agree. */
		struct amount *amount = &flame->comparison.items.items[node].sides[side];
		amount->value +=
			(double)entry->value * (double)weights.count / (double)weights.total;
		amount->observations += (double)map_find(&weights.counts, entry->key)->value;
		flame->tree.nodes.items[node].self +=
			rounded(SIDE_WIDTH * (double)entry->value / (double)weights.total);
	}
	return NULL;
}

static void callees_add(struct flame_diff *flame)
{
	struct compared *items = flame->comparison.items.items;
	for (size_t node = flame->comparison.items.count; node-- > CALL_TREE_ROOT + 1;) {
		for (enum side side = 0; side < SIDE_COUNT; side++) {
			struct amount *caller =
				&items[flame->tree.nodes.items[node].parent].sides[side];
			caller->value += items[node].sides[side].value;
			caller->observations += items[node].sides[side].observations;
		}
	}
}

static void change_describe(void *arg, uint32_t node, struct buf *text,
			    char colour[FLAME_COLOUR_SIZE])
{
	const struct comparison *comparison = arg;
	struct change change = comparison_judge(comparison, &comparison->items.items[node]);
	buf_printf(text, "%.2f%% before, %.2f%% after%s", change.normalised[SIDE_OLD],
		   change.normalised[SIDE_NEW], change.significant ? "" : " (within noise)");
	double strength = sqrt(fmin(fabs(change.percent) / FULL_COLOUR_PERCENT, 1));
	snprintf(colour, FLAME_COLOUR_SIZE, "hsl(%d,%d%%,%.0f%%)", change.percent > 0 ? 5 : 215,
		 change.significant ? 90 : 0, change.significant ? 90 - 25 * strength : 88);
}

static struct tracer_error *flame_diff_read(struct flame_diff *flame, struct diff *diff)
{
	*flame = (struct flame_diff){ { LABEL_NAME }, { BASIS_SHARE } };
	for (enum side side = 0; side < SIDE_COUNT; side++)
		TRY(side_add(flame, &diff->inputs[side], side));
	callees_add(flame);
	return call_tree_finish(&flame->tree, SIBLINGS_BY_NAME);
}

struct tracer_error *diff_flame_print(struct diff *diff, FILE *out)
{
	scoped(flame_diff_deinit) struct flame_diff flame = { 0 };
	TRY(flame_diff_read(&flame, diff));
	const char *title = "Share of CPU samples: red grew, blue shrank, grey is within noise";
	return flame_print(
		&(struct flame){ &flame.tree, title, change_describe, &flame.comparison }, out);
}

struct tracer_error *diff_flame_put(struct diff *diff, struct page *page)
{
	scoped(flame_diff_deinit) struct flame_diff flame = { 0 };
	TRY(flame_diff_read(&flame, diff));
	bool comparable =
		flame.comparison.totals[SIDE_OLD].value && flame.comparison.totals[SIDE_NEW].value;
	struct buf *out = &page->data;
	json_put_open(out, "changes", "[");
	for (size_t node = 0; comparable && node < flame.comparison.items.count; node++) {
		struct change change =
			comparison_judge(&flame.comparison, &flame.comparison.items.items[node]);
		json_put_open(out, NULL, "[");
		buf_printf(out, "%.6g,%.6g,%d]", change.normalised[SIDE_OLD],
			   change.normalised[SIDE_NEW], change.significant);
	}
	text_put(out, "]");
	json_put_open(out, "weights", "{");
	if (comparable) {
		json_put_open(out, "change", "[");
		for (size_t node = 1; node < flame.tree.nodes.count; node++) {
			json_put_number(out, NULL, node);
			json_put_number(out, NULL, flame.tree.nodes.items[node].self);
		}
		text_put(out, "]");
	}
	text_put(out, "}");
	page->tree = flame.tree;
	flame.tree = (struct call_tree){ 0 };
	return NULL;
}
