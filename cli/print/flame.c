#include "print/flame.h"

#include "common/embed.h"
#include "print/cell.h"
#include "text/safe.h"

/* Pixels. web/svg/flame.js has the same figures. */
#define GRAPH_WIDTH 1200
#define ROW_HEIGHT 16
#define CHARACTER_WIDTH 6.7
#define TEXT_MARGIN 3

#define HEADER_HEIGHT 36
#define NARROWEST_BOX 0.1
#define TOOLTIP_COLUMNS 1000

EMBED(flame_script, "web/svg/flame.js");

static double node_width(const struct call_tree *tree, const struct call_node *node)
{
	return call_tree_total(tree)
		       ? GRAPH_WIDTH * (double)node->total / (double)call_tree_total(tree)
		       : 0;
}

static void put_cut_markup(struct buf *out, const char *text, size_t columns)
{
	scoped(buf_deinit) struct buf cut = { 0 };
	text_put_fitted(&cut, bytes_of_string(text), columns);
	text_put_markup(out, buf_bytes(&cut));
}

/* By the name, so that a function looks the same everywhere. The kernel is blue. */
static void colour_choose(const struct label *label, const char *name,
			  char colour[FLAME_COLOUR_SIZE])
{
	uint64_t hash = 0;
	for (size_t i = 0; name[i] && i < TOOLTIP_COLUMNS; i++)
		hash = hash_number(hash + (unsigned char)name[i]);
	bool nameless = !label || label->unnamed || (label->flags & FRAME_TRUNCATED);
	unsigned hue = (label && (label->flags & FRAME_KERNEL) ? 180 : 12) + (unsigned)(hash % 36);
	snprintf(colour, FLAME_COLOUR_SIZE, "hsl(%u,%u%%,%u%%)", hue, nameless ? 8 : 80,
		 64 + (unsigned)(hash >> 32) % 10);
}

static void box_put(const struct flame *flame, uint32_t id, uint32_t deepest, struct buf *out)
{
	const struct call_tree *tree = flame->tree;
	const struct call_node *node = &tree->nodes.items[id];
	scoped(buf_deinit) struct buf scratch = { 0 };
	const char *name = id ? call_tree_title(tree, node->label, &scratch) : "all";
	char colour[FLAME_COLOUR_SIZE];
	colour_choose(id ? call_tree_label(tree, node->label) : NULL, name, colour);

	text_put(out, "<g><title>");
	put_cut_markup(out, name, TOOLTIP_COLUMNS);
	text_put(out, "\n");
	flame->describe(flame->arg, id, out, colour);
	double x = GRAPH_WIDTH * (double)node->start / (double)call_tree_total(tree);
	double width = node_width(tree, node);
	uint32_t y = HEADER_HEIGHT + (deepest - node->depth) * ROW_HEIGHT;
	buf_printf(out,
		   "</title><rect x=\"%.3f\" y=\"%u\" width=\"%.3f\" height=\"%d\" fill=\"%s\"/>"
		   "<text x=\"%.1f\" y=\"%u\">",
		   x, y, width, ROW_HEIGHT - 1, colour, x + TEXT_MARGIN, y + ROW_HEIGHT - 5);
	double columns = (width - 2 * TEXT_MARGIN) / CHARACTER_WIDTH;
	if (columns >= 4)
		put_cut_markup(out, name, (size_t)columns);
	text_put(out, "</text></g>\n");
}

static void header_put(const struct flame *flame, uint32_t height, struct buf *out)
{
	buf_printf(
		out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
		"viewBox=\"0 0 %d %u\" "
		"font-family=\"monospace\" font-size=\"11\">\n"
		"<style>g, #search { cursor: pointer } g rect { stroke: #fff; stroke-width: 0.4 }"
		" .found rect { fill: #e070e0 }</style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		"<text id=\"search\" x=\"%d\" y=\"20\" text-anchor=\"end\"></text>\n"
		"<text x=\"%d\" y=\"20\" font-size=\"14\">",
		GRAPH_WIDTH, height, GRAPH_WIDTH, height, GRAPH_WIDTH - TEXT_MARGIN, TEXT_MARGIN);
	text_put_markup(out, bytes_of_string(flame->title));
	text_put(out, "</text>\n");
}

struct tracer_error *flame_print(const struct flame *flame, FILE *out)
{
	const struct call_tree *tree = flame->tree;
	uint32_t deepest = 0;
	vec_for_each(&tree->nodes, node)
		if (node_width(tree, node) >= NARROWEST_BOX)
			deepest = MAX(deepest, node->depth);

	scoped(buf_deinit) struct buf text = { 0 };
	header_put(flame, HEADER_HEIGHT + (deepest + 1) * ROW_HEIGHT, &text);
	vec_for_each(&tree->order, id) {
		if (node_width(tree, &tree->nodes.items[*id]) < NARROWEST_BOX)
			continue;
		box_put(flame, *id, deepest, &text);
		TRY(print_flush(&text, out));
	}
	buf_printf(&text, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_script);
	return print_flush(&text, out);
}
