#include "print/json.h"

#include <math.h>

#include "print/cell.h"
#include "text/safe.h"

void json_put_key(struct buf *out, const char *key)
{
	unsigned char last = out->size ? out->data[out->size - 1] : '[';
	if (last != '[' && last != '{')
		text_put(out, ",");
	if (key) {
		text_put_json(out, bytes_of_string(key));
		text_put(out, ":");
	}
}

void json_put_open(struct buf *out, const char *key, const char *bracket)
{
	json_put_key(out, key);
	text_put(out, bracket);
}

static void json_put_stack(struct buf *out, const struct tracer_reader *reader, uint64_t stack)
{
	text_put(out, "[");
	struct tracer_frame frame = { .size = sizeof(frame) };
	while (tracer_reader_frame(reader, &stack, &frame)) {
		json_put_key(out, NULL);
		text_put_json(out, bytes_of_string(frame.function));
	}
	text_put(out, "]");
}

void json_put_cell(struct buf *out, const struct tracer_reader *reader, const char *key,
		   enum cell_type type, struct cell cell)
{
	json_put_key(out, key);
	bool real = type == CELL_REAL || type == CELL_PERCENT;
	if (cell.null || (real && !isfinite(cell.real))) {
		text_put(out, "null");
	} else if (real) {
		buf_printf(out, "%.10g", cell.real);
	} else if (cell_type_is_text(type)) {
		text_put_json(out, bytes_of_string(cell.text));
	} else if (type == CELL_STACK) {
		json_put_stack(out, reader, cell.number);
	} else if (type == CELL_ADDRESS) {
		text_put(out, "\"");
		text_put_address(out, cell.number);
		text_put(out, "\"");
	} else if (type == CELL_FLAG) {
		text_put(out, cell.number ? "true" : "false");
	} else if (type == CELL_ID) {
		text_put_signed(out, (int64_t)cell.number);
	} else {
		text_put_decimal(out, cell.number);
	}
}

static void json_put_inner(struct buf *out, const struct tracer_reader *reader, const char *key,
			   struct rows inner)
{
	json_put_open(out, key, "[");
	for (size_t row = 0; row < inner.count; row++) {
		json_put_open(out, NULL, "{");
		json_put_row(out, reader, &inner, row);
		text_put(out, "}");
	}
	text_put(out, "]");
}

void json_put_row(struct buf *out, const struct tracer_reader *reader, const struct rows *rows,
		  size_t row)
{
	for (size_t i = 0; i < rows->column_count; i++) {
		const struct column *column = &rows->columns[i];
		struct cell cell = rows_at(rows, row)[i];
		if (column->key && column->type == CELL_ROWS)
			json_put_inner(out, reader, column->key, rows_inner(rows, cell));
		else if (column->key)
			json_put_cell(out, reader, column->key, column->type, cell);
	}
}

void json_put_facts(struct buf *out, const struct tracer_reader *reader, const struct rows *rows)
{
	vec_for_each(&rows->facts, fact)
		if (fact->column.key)
			json_put_cell(out, reader, fact->column.key, fact->column.type, fact->cell);
}

void json_put_health(struct buf *out, struct input *input)
{
	json_put_cell(out, NULL, "complete", CELL_FLAG,
		      cell_number(!tracer_reader_warning(input->reader)));
	json_put_number(out, "lost", tracer_reader_lost(input->reader));
	scoped_json *warnings = input_warnings(input);
	json_put_open(out, "warnings", "[");
	for (size_t i = 0; i < json_array_size(warnings); i++)
		json_put_string(out, NULL, json_string_value(json_array_get(warnings, i)));
	text_put(out, "]");
}

struct tracer_error *json_print_rows(struct buf *text, const struct tracer_reader *reader,
				     const struct rows *rows, size_t limit)
{
	json_put_open(text, "rows", "[");
	for (size_t row = 0; row < MIN(rows->count, limit); row++) {
		TRY(print_flush(text, stdout));
		text_put(text, row ? ",\n{" : "\n{");
		json_put_row(text, reader, rows, row);
		text_put(text, "}");
	}
	text_put(text, "]");
	json_put_open(text, "notes", "[");
	vec_for_each(&rows->notes, note)
		json_put_string(text, NULL, *note);
	text_put(text, "]");
	return NULL;
}
