#include "query/rows.h"

#include <assert.h>
#include <stdarg.h>

#define ORDER_KEY_LIMIT 4
#define FEW_ROWS 32 /* Not worth a sort of their own. */

void rows_init(struct rows *rows, const struct column *columns)
{
	rows->columns = columns;
	rows->column_count = 0;
	while (columns[rows->column_count].key || columns[rows->column_count].title)
		rows->column_count++;
}

void rows_deinit(struct rows *rows)
{
	if (rows->inner)
		rows_deinit(rows->inner);
	free(rows->inner);
	vec_deinit(&rows->cells);
	vec_deinit(&rows->facts);
	vec_deinit(&rows->notes);
	intern_deinit(&rows->texts);
	*rows = (struct rows){ 0 };
}

struct tracer_error *rows_error(const struct rows *rows)
{
	return rows->failed || (rows->inner && rows->inner->failed) ? tracer_error_nomem() : NULL;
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

struct ordering {
	const struct rows *rows;
	size_t count;
	int columns[ORDER_KEY_LIMIT];
};

static struct ordering ordering_of(const struct rows *rows, const char *const *keys)
{
	struct ordering ordering = { rows };
	for (; *keys; keys++) {
		assert(ordering.count < ORDER_KEY_LIMIT && rows_column(rows, *keys) >= 0);
		ordering.columns[ordering.count++] = rows_column(rows, *keys);
	}
	return ordering;
}

static int row_compare(const void *left, const void *right, void *arg)
{
	const struct ordering *ordering = arg;
	const struct cell *a = *(struct cell *const *)left, *b = *(struct cell *const *)right;
	for (size_t i = 0; i < ordering->count; i++) {
		int column = ordering->columns[i];
		int order =
			cell_compare(ordering->rows->columns[column].type, a[column], b[column]);
		if (order)
			return order;
	}
	return COMPARE(a, b);
}

/* Keeps the first `limit` of the sorted rows. */
static void rows_sort_by(struct rows *rows, const char *const *keys, size_t limit)
{
	struct ordering ordering = ordering_of(rows, keys);
	if (rows->count < 2)
		return;
	size_t kept = MIN(rows->count, limit), row_size = rows->column_count * sizeof(struct cell);
	scoped_free struct cell **sorted = calloc(rows->count, sizeof(struct cell *));
	scoped_free char *copy = calloc(kept, row_size);
	if (!sorted || !copy) {
		rows->failed = true;
		return;
	}
	for (size_t i = 0; i < rows->count; i++)
		sorted[i] = rows_at(rows, i);
	qsort_r(sorted, rows->count, sizeof(struct cell *), row_compare, &ordering);
	for (size_t i = 0; i < kept; i++)
		memcpy(copy + i * row_size, sorted[i], row_size);
	memcpy(rows->cells.items, copy, kept * row_size);
	rows->dropped += rows->count - kept;
	rows->count = kept;
}

void rows_sort(struct rows *rows, const char *key)
{
	rows_sort_by(rows, (const char *const[]){ key, NULL }, SIZE_MAX);
}

void rows_order(struct rows *rows, const char *const *keys)
{
	rows->order = keys;
}

void rows_settle(struct rows *rows)
{
	rows_sort_by(rows, rows->order, rows->limit ?: SIZE_MAX);
}

void rows_append(struct rows *rows, const struct cell *cells, size_t count)
{
	assert(count == rows->column_count);
	if (rows->order && rows->limit && !rows->failed &&
	    rows->count / 2 >= MAX(rows->limit, FEW_ROWS))
		rows_settle(rows);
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

int rows_column(const struct rows *rows, const char *key)
{
	for (size_t i = 0; i < rows->column_count; i++)
		if (!strcmp(rows->columns[i].key ?: rows->columns[i].title, key))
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
