/* The code that a JIT compiler has announced, with when it did. */
#pragma once

#include "base/buf.h"
#include "base/map.h"
#include "base/vec.h"

struct jit_line {
	uint64_t offset; /* In its code. It holds up to the next one's. */
	uint32_t line, file;
};

struct jit_code {
	uint64_t start, size;
	uint64_t earliest, latest; /* Between which it was announced. */
	uint32_t name;		   /* As for a line's file: an offset into texts. */
	uint32_t first_line, line_count;
};

struct code_link {
	uint32_t code, next; /* Both count from 1. */
};

/* A zeroed one is empty. */
struct code_list {
	VEC(struct jit_code) codes;
	VEC(struct jit_line) lines;
	size_t taken_lines;   /* The others wait for their code, */
	uint64_t lines_start; /* which is to be at this address. */
	struct buf texts;
	struct map newest; /* The first link, by granule of addresses. */
	VEC(struct code_link) links;
};

uint32_t code_list_text(struct code_list *list, struct bytes text);
/* In the order in which they were announced. Past a limit, nothing more is taken. */
void code_list_add(struct code_list *list, struct jit_code code);
/*
 * The code that was at the address at that time, or the first to be there later. NULL if there is
 * none, or if it could be either of two.
 */
const struct jit_code *code_list_find(const struct code_list *list, uint64_t address,
				      uint64_t time);
bool code_list_is_full(const struct code_list *list);
void code_list_deinit(struct code_list *list);

/* A file that grows while it is read. */
struct code_file {
	int fd;
	uint64_t position, read_time;
	/* Of a perf map: */
	uint64_t tail;	    /* A hash of what lies just before the position. */
	uint64_t first_use; /* When a stack first had generated code. */
};

/* Each adds what has been appended since its last call. */
void perf_map_read(struct code_file *file, struct code_list *list);
void jitdump_read(struct code_file *file, struct code_list *list);
