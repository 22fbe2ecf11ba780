#include "analysis/rows.h"

#include <assert.h>
#include <stdarg.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

void rows_init(struct rows *rows, const struct column *columns)
{
	rows->columns = columns;
	rows->column_count = 0;
	while (columns[rows->column_count].key || columns[rows->column_count].title)
		rows->column_count++;
}

void rows_deinit(struct rows *rows)
{
	vec_deinit(&rows->cells);
	vec_deinit(&rows->facts);
	vec_deinit(&rows->notes);
	intern_deinit(&rows->texts);
	*rows = (struct rows){ 0 };
}

struct tracer_error *rows_error(const struct rows *rows)
{
	return rows->failed ? tracer_error_nomem() : NULL;
}

static const char *rows_keep_text(struct rows *rows, const char *text)
{
	uint32_t id = intern_add(&rows->texts, text, strlen(text));
	rows->failed |= !id;
	return (const char *)intern_get(&rows->texts, id).data;
}

static struct cell rows_keep(struct rows *rows, enum cell_type type, struct cell cell)
{
	if (cell_type_is_text(type) && !cell.null)
		cell.text = rows_keep_text(rows, cell.text);
	return cell;
}

void rows_append(struct rows *rows, const struct cell *cells, size_t count)
{
	assert(count == rows->column_count);
	if (!vec_ensure(&rows->cells, (rows->count + 1) * count)) {
		rows->failed = true;
		return;
	}
	struct cell *row = rows_at(rows, rows->count++);
	for (size_t i = 0; i < count; i++)
		row[i] = rows_keep(rows, rows->columns[i].type, cells[i]);
}

void rows_fact(struct rows *rows, const char *key, const char *title, enum cell_type type,
	       struct cell cell)
{
	struct fact fact = { { key, title, type }, rows_keep(rows, type, cell) };
	if (!vec_push(&rows->facts, fact))
		rows->failed = true;
}

void rows_note(struct rows *rows, const char *fmt, ...)
{
	scoped_free char *text = NULL;
	va_list args;
	va_start(args, fmt);
	if (vasprintf(&text, fmt, args) < 0)
		text = NULL;
	va_end(args);
	if (!text || !vec_push(&rows->notes, rows_keep_text(rows, text)))
		rows->failed = true;
}

static int cell_compare(enum cell_type type, struct cell a, struct cell b)
{
	if (a.null || b.null)
		return a.null - b.null;
	if (cell_type_is_text(type))
		return strcmp(a.text, b.text);
	if (type == CELL_REAL || type == CELL_PERCENT)
		return COMPARE(b.real, a.real);
	if (type == CELL_ID || type == CELL_TIME || type == CELL_ADDRESS)
		return COMPARE(a.number, b.number);
	return COMPARE(b.number, a.number);
}

struct sort_key {
	struct cell cell;
	size_t row;
};

static int sort_key_compare(const void *left, const void *right, void *type)
{
	const struct sort_key *a = left, *b = right;
	return cell_compare(*(enum cell_type *)type, a->cell, b->cell) ?: COMPARE(a->row, b->row);
}

void rows_sort(struct rows *rows, const char *key)
{
	int column = rows_column(rows, key);
	assert(column >= 0);
	if (rows->count < 2)
		return;
	size_t row_size = rows->column_count * sizeof(struct cell);
	scoped_free struct sort_key *keys = calloc(rows->count, sizeof(*keys));
	scoped_free char *unsorted = calloc(rows->count, row_size);
	if (!keys || !unsorted) {
		rows->failed = true;
		return;
	}
	for (size_t i = 0; i < rows->count; i++)
		keys[i] = (struct sort_key){ rows_at(rows, i)[column], i };
	enum cell_type type = rows->columns[column].type;
	qsort_r(keys, rows->count, sizeof(*keys), sort_key_compare, &type);
	memcpy(unsorted, rows->cells.items, rows->count * row_size);
	for (size_t i = 0; i < rows->count; i++)
		memcpy(rows_at(rows, i), unsorted + keys[i].row * row_size, row_size);
}

int rows_column(const struct rows *rows, const char *key)
{
	for (size_t i = 0; i < rows->column_count; i++)
		if (rows->columns[i].key && !strcmp(rows->columns[i].key, key))
			return (int)i;
	return -1;
}

struct cell rows_get(const struct rows *rows, size_t row, const char *key)
{
	int column = rows_column(rows, key);
	return column < 0 ? cell_null() : rows_at(rows, row)[column];
}

struct cell rows_get_fact(const struct rows *rows, const char *key)
{
	for (size_t i = 0; i < rows->facts.count; i++) {
		const struct fact *fact = &rows->facts.items[i];
		if (fact->column.key && !strcmp(fact->column.key, key))
			return fact->cell;
	}
	return cell_null();
}
