/* Assembles programs for the machine of wire/chain.h. A zeroed one is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "wire/chain.h"

#define CHAIN_LABEL_LIMIT 32

struct chain_program {
	struct chain_instruction instructions[CHAIN_PROGRAM_LIMIT];
	size_t count;
	uint8_t labels[CHAIN_LABEL_LIMIT];
	bool failed; /* It is too long, or a layout has fields too far apart for one window. */
};

/* Part of a structure, read into consecutive words. */
struct chain_window {
	unsigned word, count;
	int64_t start;
};

void chain_put(struct chain_program *program, enum chain_op op, unsigned to, unsigned x, unsigned y,
	       int64_t value);
/* Jumps are put with a label as `to`. This says that the label stands here. */
void chain_label(struct chain_program *program, unsigned label);
/* Resolves the labels. False if the program cannot be used. */
bool chain_finish(struct chain_program *program);

void chain_set(struct chain_program *program, unsigned to, uint64_t constant);
/* Reads the fields at these offsets from [base], with all between them, into words from `to` on. */
#define chain_load_window(program, to, base, ...)                         \
	chain_load_offsets(program, to, base, (int64_t[]){ __VA_ARGS__ }, \
			   sizeof((int64_t[]){ __VA_ARGS__ }) / sizeof(int64_t))
struct chain_window chain_load_offsets(struct chain_program *program, unsigned to, unsigned base,
				       const int64_t *offsets, size_t count);
/* Takes a field of under 32 bits out of a window. */
void chain_extract(struct chain_program *program, unsigned to, struct chain_window window,
		   int64_t offset, unsigned bits);
/* Sets [to] to a start for keys that no other process shares, nor this one after an exec. */
void chain_set_seed(struct chain_program *program, unsigned to);

/* The word that holds the field at this offset. */
static inline unsigned chain_word(struct chain_window window, int64_t offset)
{
	return window.word + (unsigned)((offset - window.start) / 8);
}

static inline void chain_load(struct chain_program *program, unsigned to, unsigned base,
			      int64_t offset)
{
	chain_put(program, CHAIN_LOAD, to, base, 1, offset);
}

static inline void chain_move(struct chain_program *program, unsigned to, unsigned from)
{
	chain_put(program, CHAIN_ADD, to, from, CHAIN_ZERO, 0);
}

static inline void chain_jump(struct chain_program *program, unsigned label)
{
	chain_put(program, CHAIN_JUMP_IF_EQUAL, label, CHAIN_ZERO, CHAIN_ZERO, 0);
}

static inline void chain_jump_if_zero(struct chain_program *program, unsigned label, unsigned word)
{
	chain_put(program, CHAIN_JUMP_IF_EQUAL, label, word, CHAIN_ZERO, 0);
}

static inline void chain_jump_if_set(struct chain_program *program, unsigned label, unsigned word)
{
	chain_put(program, CHAIN_JUMP_IF_DIFFERENT, label, word, CHAIN_ZERO, 0);
}

/* A row that holds at most one word. */
static inline void chain_emit(struct chain_program *program, enum chain_row_kind kind,
			      unsigned word)
{
	chain_put(program, CHAIN_EMIT, word, CHAIN_ZERO, CHAIN_ZERO, kind);
}
