/*
 * What an analysis returns: a table that text, JSON and the page all print. A failed allocation
 * sticks, and rows_error() reports it.
 *
 *	static const struct column columns[] = {
 *		{ "name", "Syscall", CELL_TEXT }, { "total_ns", "Total", CELL_DURATION }, { 0 },
 *	};
 *	rows_init(rows, columns);
 *	rows_add(rows, cell_text("read"), cell_number(1500));
 *	rows_sort(rows, "total_ns");
 *	return rows_error(rows);
 */
#pragma once

#include "base/error.h"
#include "base/intern.h"
#include "base/util.h"

enum cell_type {
	CELL_TEXT,     /* Any bytes; the printers make them safe. */
	CELL_PATH,     /* The same; text shows the part after the last slash. */
	CELL_FUNCTION, /* The same; text drops the templates and parameters of one too long. */
	CELL_COUNT,    /* 1,234 */
	CELL_ID,       /* A signed number without separators: a pid or a line. */
	CELL_DURATION, /* Nanoseconds. */
	CELL_TIME,     /* An event's time; text counts from the recording's start. */
	CELL_BYTES,
	CELL_ADDRESS, /* A 0x string in JSON. */
	CELL_REAL,    /* cell_real() */
	CELL_PERCENT, /* cell_real(), 100 for the whole. */
	CELL_FLAG,
	CELL_DEPTH, /* A number; text indents the next column by it instead. */
	CELL_STACK, /* A reader's stack id. Text prints it under the row, after the title. */
	CELL_CODE,  /* A stack from code_position() on, in one line. Only for people. */
	CELL_ROWS,  /* cell_rows(): an array of objects in JSON; text prints it as it does a stack.
		     */
};

struct column {
	const char *key;   /* In JSON. NULL for a column that only people see. */
	const char *title; /* For people. NULL for one that only JSON has. */
	enum cell_type type;
};

struct cell {
	union {
		uint64_t number;
		double real;
		const char *text;
	};
	bool null;
};

#define cell_number(n) ((struct cell){ .number = (n) })
#define cell_real(x) ((struct cell){ .real = (x) })
#define cell_null() ((struct cell){ .null = true })
/* That many of the rows' `inner` rows. */
#define cell_rows(first, count) cell_number((uint64_t)(first) << 32 | (count))
#define cell_number_if(known, n) ((known) ? cell_number(n) : cell_null())

/* The rows keep a copy. NULL gives a null cell. */
static inline struct cell cell_text(const char *text)
{
	return (struct cell){ .text = text, .null = !text };
}

/* A value beside the rows: a key of the JSON object, and a heading above the text. */
struct fact {
	struct column column;
	struct cell cell;
};

/* A zeroed one is empty. */
struct rows {
	const struct column *columns;
	size_t column_count, count;
	/* If the caller sets `limit`, rows that have an order may drop all but that many. */
	size_t limit, dropped;
	const char *const *order;
	VEC(struct cell) cells;
	VEC(struct fact) facts;
	VEC(const char *) notes;
	struct intern texts;
	struct rows *inner; /* What CELL_ROWS refers to: NULL, or from malloc(). */
	bool failed;
};

#define scoped_rows scoped(rows_deinit) struct rows

/* Gives zeroed rows their columns, which are borrowed and end with a zeroed one. */
void rows_init(struct rows *rows, const struct column *columns);
void rows_deinit(struct rows *rows);
struct tracer_error *rows_error(const struct rows *rows);

/* One cell for each column. */
#define rows_add(rows, ...)                                       \
	rows_append((rows), (const struct cell[]){ __VA_ARGS__ }, \
		    sizeof((const struct cell[]){ __VA_ARGS__ }) / sizeof(struct cell))
void rows_append(struct rows *rows, const struct cell *cells, size_t count);
void rows_fact(struct rows *rows, const char *key, const char *title, enum cell_type type,
	       struct cell cell);
/* A sentence under the table, and in the JSON's "notes". It may quote traced text. */
void rows_note(struct rows *rows, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

/*
 * Quantities go largest first; text, ids, times and addresses smallest first; nulls last. Equal
 * rows keep their order, so sort by the least important key first.
 */
void rows_sort(struct rows *rows, const char *key);

/*
 * For rows that are too many to keep: before adding any, gives the keys to sort by, the most
 * important first and then NULL. rows_settle() does the sorting after the last.
 */
void rows_order(struct rows *rows, const char *const *keys);
void rows_settle(struct rows *rows);

/* How many rows were added. */
static inline size_t rows_total(const struct rows *rows)
{
	return rows->count + rows->dropped;
}

/* The index of the column with this key, or with no key and this title, or -1. */
int rows_column(const struct rows *rows, const char *key);
/* A null cell if there is no such column, or no such fact. */
struct cell rows_get(const struct rows *rows, size_t row, const char *key);
struct cell rows_get_fact(const struct rows *rows, const char *key);

static inline struct cell *rows_at(const struct rows *rows, size_t row)
{
	return rows->cells.items + row * rows->column_count;
}

/* The rows of a CELL_ROWS, which borrow from `rows`. */
static inline struct rows rows_inner(const struct rows *rows, struct cell cell)
{
	struct rows inner = { rows->inner->columns, rows->inner->column_count,
			      (uint32_t)cell.number };
	inner.cells.items = inner.count ? rows_at(rows->inner, cell.number >> 32) : NULL;
	return inner;
}

static inline bool cell_type_is_text(enum cell_type type)
{
	return type == CELL_TEXT || type == CELL_PATH || type == CELL_FUNCTION;
}

static inline bool cell_type_is_stack(enum cell_type type)
{
	return type == CELL_STACK || type == CELL_CODE;
}
