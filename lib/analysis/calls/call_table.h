/* Totals of calls by function or by path, whatever they were recorded with. */
#pragma once

#include "analysis/calls/calls.h"
#include "query/sketch.h"

struct call_node {
	uint32_t parent;   /* 0 at the top, and in a flat table. */
	uint32_t function; /* An id in `functions`. */
	uint32_t depth;
	uint64_t calls, total_ns, self_ns;
	uint64_t by_patch, by_uprobe;	    /* Of the calls. */
	uint64_t jumped;		    /* Of the calls: those that were CALL_JUMPED. */
	struct sketch durations;	    /* Of the calls that were seen to end. */
	uint32_t first_child, next_sibling; /* Set while the rows are made. */
};

/* Zeroed but for its shape, it is empty. */
struct call_table {
	enum calls_shape shape;
	struct intern functions; /* The name, a NUL, and the object. */
	struct map node_ids;
	VEC(struct call_node) nodes; /* By id, from 1. */
};

/* These two give 0 when memory runs out. */
uint32_t call_table_function(struct call_table *table, const char *name, const char *object);
/* The node for a call from `parent`. A recursive call goes to the node that it is already in. */
uint32_t call_table_node(struct call_table *table, uint32_t parent, uint32_t function);

struct tracer_error *call_table_rows(struct call_table *table, struct rows *rows);
void call_table_deinit(struct call_table *table);
