/* Rows as text. */
#pragma once

#include "query/rows.h"
#include "reader/reader.h"

struct table_style {
	size_t limit;		 /* Of rows. */
	size_t width;		 /* Text is cut to fit this many columns; 0 cuts nothing. */
	size_t indent;		 /* Before each line. */
	bool brief;		 /* A line a row: the first stack is a column, and the others go. */
	const char *const *keys; /* Only these columns, then NULL; NULL for all. */
};

/* Whether people see the column, given table_style's keys. */
bool table_shows_column(const struct column *column, const char *const *keys);

/* Only the heading and the rows. */
void table_put(struct buf *out, const struct tracer_reader *reader, const struct rows *rows,
	       const struct table_style *style);
/* The facts on one line, the table, how many rows are left out, and the notes. */
void table_put_all(struct buf *out, const struct tracer_reader *reader, const struct rows *rows,
		   const struct table_style *style);
void table_put_notes(struct buf *out, const struct rows *rows, size_t indent);
