/*
 * What is known of each piece of code that frames have named. BPF copies the memory that describes
 * it when it first meets it, so the names outlast the code and the process. A key is a hash of the
 * code's address and of what tells it from other code that had that address.
 */
#pragma once

#include "base/buf.h"
#include "base/map.h"
#include "base/vec.h"
#include "runtimes/runtime.h"

#define CHAIN_TEXT_LIMIT 4096 /* Characters of a name or a path. */

/* It holds up to the next one's start. */
struct chain_line {
	uint32_t start, line;
};

typedef VEC(struct chain_line) chain_lines;

struct chain_code {
	struct buf name, file;
	chain_lines lines;
	/* A frame's offset is its position less `base`. One of `size` or more is not this code's.
	 */
	uint64_t base, size;
	uint64_t first_shown; /* The runtime's own traceback leaves out a frame before this offset.
			       */
	bool position_is_line;
	bool may_lack_position; /* A JIT compiler does not keep it up to date. */

	struct runtime_function *function;
	struct buf copies; /* Each a struct chain_copy, until the code is described. */
	bool described;
	uint64_t round; /* When it was last used or copied. */
};

/* BPF's copies, and behind them the process. */
struct chain_memory {
	struct runtime_process *process;
	struct bytes copies;
};

bool chain_read(const struct chain_memory *memory, uint64_t address, void *ret, size_t size);
/* A program passes on an address by copying this much from there, before any other copy. */
#define CHAIN_MARK_SIZE 1
/* The address of the first copy of this size, or 0. */
uint64_t chain_copy_address(const struct chain_memory *memory, uint64_t size);
/* 0 if it cannot be read. */
uint64_t chain_read_word(const struct chain_memory *memory, uint64_t address);
uint32_t chain_read_u32(const struct chain_memory *memory, uint64_t address);
/* Appends at most CHAIN_COPY_LIMIT bytes. */
bool chain_read_into(const struct chain_memory *memory, uint64_t address, uint64_t size,
		     struct buf *to);

/* Fills in the first fields of the code at this address. False if it is not code. */
typedef bool chain_describe_fn(const void *language, const struct chain_memory *memory,
			       uint64_t address, struct chain_code *code);

/* A zeroed one is empty, but for the first two. */
struct chain_codes {
	chain_describe_fn *describe;
	const void *language;
	struct map by_key;
	uint64_t round, round_start;
};

void chain_codes_note(struct chain_codes *codes, struct bytes payload);
/* NULL if it cannot be described. It lasts until the next chain_codes_expire(). */
struct chain_code *chain_codes_get(struct chain_codes *codes, struct runtime_process *process,
				   uint64_t key, uint64_t address);
/* Drops the codes that BPF no longer takes for known. */
void chain_codes_expire(struct chain_codes *codes, uint64_t now);
void chain_codes_forget_functions(struct chain_codes *codes);
void chain_codes_deinit(struct chain_codes *codes);

/* The line at an offset; 0 if there is none. */
uint32_t chain_code_line(const struct chain_code *code, uint64_t offset);
/* For offsets in rising order. False when memory runs out. */
bool chain_lines_add(chain_lines *lines, uint64_t start, int64_t line);
