/* The dictionary of OTLP profiles: the tables of stacks, frames and names that they refer to. */
#pragma once

#include "otlp/resources.h"

enum table {
	TABLE_MAPPINGS,
	TABLE_LOCATIONS,
	TABLE_FUNCTIONS,
	TABLE_LINKS,
	TABLE_STRINGS,
	TABLE_ATTRIBUTES,
	TABLE_STACKS,
	TABLE_COUNT,
};

/* A failed allocation sticks, and tables_put() passes it on. */
struct tables {
	const struct tracer_reader *reader;
	struct intern rows[TABLE_COUNT]; /* Packed. An index is the id less 1. */
	struct map locations, stacks;	 /* Indexes, by the reader's ids. */
	VEC(int32_t) path;
	struct buf row, text;
	bool failed;
};

void tables_init(struct tables *tables, const struct tracer_reader *reader);
void tables_deinit(struct tables *tables);

/* Each gives an index, and adds the row if it is new. */
int32_t tables_string(struct tables *tables, const char *text);
int32_t tables_text_attribute(struct tables *tables, const char *key, const char *text);
int32_t tables_stack(struct tables *tables, uint32_t stack);

/* Appends a request that has only the dictionary. */
void tables_put(const struct tables *tables, struct buf *out);
