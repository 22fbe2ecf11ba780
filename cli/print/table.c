#include "print/table.h"

#include "common/terminal.h"
#include "print/brief.h"
#include "print/cell.h"
#include "text/safe.h"
#include "text/units.h"

#define GAP 2
#define NARROWEST_TEXT 8
#define WIDEST_PADDING 60 /* One long name must not push every row's other columns away. */
#define DEEPEST_INDENT 40
#define STACK_LINES 24
#define INNER_ROWS 10
#define INNER_INDENT 8

struct shown_column {
	size_t index, width;
	bool is_text;
};

struct table {
	const struct tracer_reader *reader;
	const struct rows *rows;
	const struct table_style *style;
	size_t row_count;
	VEC(struct shown_column) columns;
	struct buf cell; /* The one being placed. */
};

static void table_deinit(struct table *table)
{
	vec_deinit(&table->columns);
	buf_deinit(&table->cell);
}

bool table_shows_column(const struct column *column, const char *const *keys)
{
	if (!column->title || column->type == CELL_DEPTH)
		return false;
	for (const char *const *key = keys; key && *key; key++)
		if (!strcmp(*key, column->key ?: column->title))
			return true;
	return !keys;
}

static struct brief table_brief(const struct table *table, size_t row, size_t index)
{
	const size_t reach = BRIEF_NEIGHBOUR_LIMIT / 2;
	struct brief brief = { rows_at(table->rows, row)[index].number };
	for (size_t near = row - MIN(row, reach); near < MIN(row + reach + 1, table->row_count);
	     near++) {
		struct cell cell = rows_at(table->rows, near)[index];
		if (!cell.null && cell.number != brief.stack)
			brief.neighbours[brief.neighbour_count++] = cell.number;
	}
	return brief;
}

/* Leaves the cell's text in table->cell, and gives its width. */
static size_t table_format(struct table *table, size_t row, size_t index, size_t max_width)
{
	const struct column *columns = table->rows->columns;
	const struct cell *cells = rows_at(table->rows, row);
	size_t depth = index && columns[index - 1].type == CELL_DEPTH ? cells[index - 1].number : 0;
	size_t deepest = MIN(DEEPEST_INDENT, max_width / 2);
	table->cell.size = 0;
	if (cell_type_is_stack(columns[index].type) && !cells[index].null) {
		struct brief brief = table_brief(table, row, index);
		return brief_put(&table->cell, table->reader, &brief, max_width);
	}
	/* Where there is no room for more spaces, the depth takes the place of the last ones. */
	if (depth > deepest)
		buf_printf(&table->cell, "%*zu ", (int)deepest - 1, depth);
	else
		text_put_spaces(&table->cell, depth);
	size_t indent = MIN(table->cell.size, max_width);
	return indent + cell_put_text(&table->cell, table->reader, columns[index].type,
				      cells[index], max_width - indent);
}

/* A column with no value in any row is left out. */
static bool table_add_column(struct table *table, size_t index)
{
	const struct column *column = &table->rows->columns[index];
	struct shown_column shown = {
		.index = index,
		.width = strlen(column->title),
		.is_text = cell_type_is_text(column->type) || cell_type_is_stack(column->type),
	};
	bool has_value = false;
	for (size_t row = 0; row < table->row_count; row++) {
		size_t width = table_format(table, row, index, table->style->width ?: SIZE_MAX);
		shown.width = MAX(shown.width, width);
		has_value |= !rows_at(table->rows, row)[index].null;
	}
	if (!table->style->width)
		shown.width = MIN(shown.width, WIDEST_PADDING);
	return !has_value || vec_push(&table->columns, shown);
}

static bool table_choose_columns(struct table *table)
{
	const struct rows *rows = table->rows;
	size_t first_stack = SIZE_MAX;
	for (size_t i = 0; i < rows->column_count; i++) {
		if (!table_shows_column(&rows->columns[i], table->style->keys))
			continue;
		if (rows->columns[i].type == CELL_STACK)
			first_stack = MIN(first_stack, i);
		else if (rows->columns[i].type != CELL_ROWS && !table_add_column(table, i))
			return false;
	}
	return !table->style->brief || first_stack == SIZE_MAX ||
	       table_add_column(table, first_stack);
}

/* Takes from the widest text until the line fits. Numbers are never cut. */
static void table_fit(struct table *table)
{
	size_t total = table->style->indent;
	vec_for_each(&table->columns, column)
		total += column->width + GAP;
	for (; table->style->width && total > table->style->width + GAP; total--) {
		struct shown_column *widest = NULL;
		vec_for_each(&table->columns, column)
			if (column->is_text &&
			    column->width > (widest ? widest->width : NARROWEST_TEXT))
				widest = column;
		if (!widest)
			return;
		widest->width--;
	}
}

static void table_place(struct table *table, struct buf *out, const struct shown_column *column,
			size_t width)
{
	size_t padding = column->width - MIN(width, column->width);
	text_put_spaces(out, column == table->columns.items ? table->style->indent : GAP);
	text_put_spaces(out, column->is_text ? 0 : padding);
	buf_put(out, table->cell.data, table->cell.size);
	text_put_spaces(out, column->is_text ? padding : 0);
}

static void line_trim(struct buf *out)
{
	while (out->size && out->data[out->size - 1] == ' ')
		out->size--;
}

static void table_put_heading(struct table *table, struct buf *out)
{
	text_put(out, terminal_style(stdout, table->style->brief ? STYLE_DIM : STYLE_BOLD));
	vec_for_each(&table->columns, column) {
		struct bytes title = bytes_of_string(table->rows->columns[column->index].title);
		table->cell.size = 0;
		table_place(table, out, column,
			    text_put_fitted(&table->cell, title, column->width));
	}
	line_trim(out);
	buf_printf(out, "%s\n", terminal_style(stdout, STYLE_PLAIN));
}

static void table_put_inner(struct table *table, struct buf *out, struct rows inner)
{
	struct table_style style = { .limit = INNER_ROWS,
				     .width = table->style->width,
				     .indent = INNER_INDENT,
				     .brief = true };
	table_put(out, table->reader, &inner, &style);
	if (inner.count > INNER_ROWS)
		buf_printf(out, "%*s... %s more\n", INNER_INDENT, "",
			   human_count(inner.count - INNER_ROWS).text);
}

static void table_put_stacks(struct table *table, struct buf *out, size_t row)
{
	size_t before = out->size;
	for (size_t i = 0; i < table->rows->column_count; i++) {
		const struct column *column = &table->rows->columns[i];
		struct cell cell = rows_at(table->rows, row)[i];
		bool has_rows = column->type == CELL_ROWS && (uint32_t)cell.number;
		if ((column->type != CELL_STACK && !has_rows) ||
		    !table_shows_column(column, table->style->keys) || cell.null || !cell.number)
			continue;
		buf_printf(out, "      %s%s%s\n", terminal_style(stdout, STYLE_DIM), column->title,
			   terminal_style(stdout, STYLE_PLAIN));
		if (has_rows)
			table_put_inner(table, out, rows_inner(table->rows, cell));
		else
			stack_put_lines(out, table->reader, cell.number, STACK_LINES,
					table->style->width ?: SIZE_MAX);
	}
	if (out->size > before && row + 1 < table->row_count)
		text_put(out, "\n");
}

static void table_put_row(struct table *table, struct buf *out, size_t row)
{
	vec_for_each(&table->columns, column) {
		size_t max_width = table->style->width ? column->width : SIZE_MAX;
		table_place(table, out, column, table_format(table, row, column->index, max_width));
	}
	line_trim(out);
	text_put(out, "\n");
	if (!table->style->brief)
		table_put_stacks(table, out, row);
}

void table_put(struct buf *out, const struct tracer_reader *reader, const struct rows *rows,
	       const struct table_style *style)
{
	scoped(table_deinit) struct table table = { reader, rows, style,
						    .row_count = MIN(rows->count, style->limit) };
	if (!table.row_count)
		return;
	out->failed |= !table_choose_columns(&table);
	table_fit(&table);
	table_put_heading(&table, out);
	for (size_t row = 0; row < table.row_count; row++)
		table_put_row(&table, out, row);
	out->failed |= table.cell.failed;
}

void table_put_notes(struct buf *out, const struct rows *rows, size_t indent)
{
	vec_for_each(&rows->notes, note) {
		text_put_spaces(out, indent);
		text_put_terminal(out, bytes_of_string(*note));
		text_put(out, "\n");
	}
}

void table_put_all(struct buf *out, const struct tracer_reader *reader, const struct rows *rows,
		   const struct table_style *style)
{
	size_t start = out->size;
	vec_for_each(&rows->facts, fact) {
		if (!fact->column.title || fact->cell.null)
			continue;
		buf_printf(out, "%s%s: ", out->size > start ? "   " : "", fact->column.title);
		cell_put_text(out, reader, fact->column.type, fact->cell, style->width ?: SIZE_MAX);
	}
	if (out->size > start)
		text_put(out, rows->count ? "\n\n" : "\n");
	table_put(out, reader, rows, style);
	if (rows_total(rows) > style->limit)
		buf_printf(out, "... %s more rows; --limit 0 shows all\n",
			   human_count(rows_total(rows) - style->limit).text);
	if (rows->notes.count && rows->count)
		text_put(out, "\n");
	table_put_notes(out, rows, 0);
}
