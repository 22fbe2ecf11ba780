/*
 * The table of functions that Go's runtime needs, and that stripping therefore leaves: names, lines
 * and frame sizes. Go 1.18 or later.
 */
#pragma once

#include "format/object.h"
#include "symbols/elf_file.h"

/* A zeroed one has no functions. */
struct go_table {
	uint64_t count, text;
	bool has_start_line;
	uint8_t quantum;	   /* The size of the smallest instruction. */
	struct bytes inline_trees; /* And other data of functions. */
	struct bytes names, units, files, values, functions;
};

enum go_function_flag {
	GO_OUTERMOST = 1,
	GO_SWITCHES_STACK = 2,
};

struct go_function {
	uint64_t start, end;
	const char *name; /* Never NULL. */
	unsigned flags;
	uint32_t frame_sizes, files, lines, unit; /* Places in the table. */
	uint32_t inline_indexes, inline_tree;
};

/* Leaves the table empty if the file is not such a program. It borrows from the file. */
void go_table_init(struct go_table *table, const struct elf_file *file);
struct go_function go_table_function(const struct go_table *table, uint64_t index);
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *ret);

/* How far the stack pointer is below the return address, and up to which address that holds. */
bool go_frame_size(const struct go_table *table, const struct go_function *function,
		   uint64_t address, uint32_t *size, uint64_t *until);
/* The functions at the address with their lines, the innermost inlined one first; and how many. */
uint32_t go_source(const struct go_table *table, const struct go_function *function,
		   uint64_t address, struct source_name names[INLINE_DEPTH_LIMIT]);
/*
 * Whether the function has locked a sync.Mutex above this line, and not let go of it yet. Lock and
 * Unlock are inlined, so the table has their lines. It is a guess: lines may not run in order.
 */
bool go_holds_mutex(const struct go_table *table, const struct go_function *function,
		    uint32_t line);
