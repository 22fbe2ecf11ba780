#include "print/dot.h"

#include <inttypes.h>
#include <math.h>

#include "print/cell.h"
#include "text/safe.h"
#include "text/units.h"

#define NAME_WIDTH 60

static void dot_put_name(struct buf *out, const struct tracer_reader *reader, enum cell_type type,
			 struct cell cell)
{
	scoped(buf_deinit) struct buf shown = { 0 };
	cell_put_text(&shown, reader, type, cell, NAME_WIDTH);
	for (size_t i = 0; i < shown.size; i++) {
		if (strchr("\"\\", shown.data[i]))
			text_put(out, "\\");
		buf_put(out, &shown.data[i], 1);
		/* Graphviz reads entities in labels. */
		if (shown.data[i] == '&')
			text_put(out, "amp;");
	}
	text_put(out, "\\n");
}

static void dot_put_node(struct buf *out, const struct tracer_reader *reader,
			 const struct rows *rows, size_t row, uint64_t total)
{
	double self = percent_of(rows_get(rows, row, "self_weight").number, total);
	double cumul = percent_of(rows_get(rows, row, "cumul_weight").number, total);
	buf_printf(out, "  n%" PRIu64 " [label=\"", rows_get(rows, row, "id").number);
	dot_put_name(out, reader, CELL_FUNCTION, rows_get(rows, row, "title"));
	dot_put_name(out, reader, CELL_PATH, rows_get(rows, row, "object"));
	buf_printf(out, "self %.1f%%, cumul %.1f%%\", fontsize=%.0f, fillcolor=\"0.05 %.2f 1\"];\n",
		   self, cumul, 10 + 2 * sqrt(self), 0.05 + 0.07 * sqrt(self));
}

static void dot_put_edge(struct buf *out, const struct rows *rows, size_t row, uint64_t total)
{
	double share = percent_of(rows_get(rows, row, "cumul_weight").number, total);
	buf_printf(out,
		   "  n%" PRIu64 " -> n%" PRIu64
		   " [label=\" %.1f%%\", weight=%.0f, penwidth=%.1f%s];\n",
		   rows_get(rows, row, "caller_id").number, rows_get(rows, row, "id").number, share,
		   1 + share, 1 + share / 20,
		   rows_get(rows, row, "indirect").number ? ", style=dashed" : "");
}

void dot_put(const struct tracer_reader *reader, const struct rows *rows, struct buf *out)
{
	uint64_t total = rows_get_fact(rows, "weight").number;
	buf_printf(out,
		   "digraph profile {\n  label=\"%s samples; a dashed call goes through functions "
		   "that are left out\";\n"
		   "  node [shape=box, style=filled, fontname=\"sans-serif\"];\n"
		   "  edge [fontname=\"sans-serif\", fontsize=10];\n",
		   human_count(rows_get_fact(rows, "samples").number).text);
	for (size_t row = 0; row < rows->count; row++) {
		if (rows_get(rows, row, "caller_id").null)
			dot_put_node(out, reader, rows, row, total);
		else
			dot_put_edge(out, rows, row, total);
	}
	text_put(out, "}\n");
}
