/*
 * JSON, appended as it is made. Jansson builds a tree first, which alone costs three times the
 * whole of `dump` for each event, and has no unsigned 64-bit numbers.
 */
#pragma once

#include "common/input.h"
#include "query/rows.h"

/* Starts a member, or with a NULL key an element, with a comma unless it is the first. */
void json_put_key(struct buf *out, const char *key);
/* The same, and opens it with "[" or "{". */
void json_put_open(struct buf *out, const char *key, const char *bracket);
void json_put_cell(struct buf *out, const struct tracer_reader *reader, const char *key,
		   enum cell_type type, struct cell cell);

#define json_put_number(out, key, n) json_put_cell(out, NULL, key, CELL_COUNT, cell_number(n))
#define json_put_string(out, key, text) json_put_cell(out, NULL, key, CELL_TEXT, cell_text(text))

/* These add members to an open object. */
void json_put_row(struct buf *out, const struct tracer_reader *reader, const struct rows *rows,
		  size_t row);
void json_put_facts(struct buf *out, const struct tracer_reader *reader, const struct rows *rows);
/* "complete", "lost" and "warnings". */
void json_put_health(struct buf *out, struct input *input);

/* Writes "rows", at most limit of them, and "notes", after what is in text. */
struct tracer_error *json_print_rows(struct buf *text, const struct tracer_reader *reader,
				     const struct rows *rows, size_t limit);
