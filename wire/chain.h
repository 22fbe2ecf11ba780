/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * CPython, Ruby and PHP keep their frames in a chain on the heap, which must be read at the moment
 * of the capture. Each language and version says how in a short program for the machine below, so
 * that the verifier has one small loop to check, and the writer can run the same walk itself.
 *
 * The machine has words, reads the thread's own memory, and writes only rows and copies.
 */
#pragma once

#include <linux/types.h>

#define CHAIN_PROGRAM_LIMIT 127
#define CHAIN_WORD_COUNT 64
#define CHAIN_WINDOW_LIMIT 24 /* Words in one CHAIN_LOAD or CHAIN_HASH. */
#define CHAIN_STEP_LIMIT 32768
#define CHAIN_ROW_LIMIT 2560
#define CHAIN_COPY_LIMIT (256 << 10)
/* What is remembered is forgotten after this, so the writer can let go of it too. */
#define CHAIN_MEMO_NS 10000000000ULL

/* All words start as zero, but for these. */
enum chain_word {
	CHAIN_ZERO,
	CHAIN_THREAD_POINTER,
	CHAIN_PID,
	CHAIN_STACK_POINTER,
	CHAIN_FRAME_POINTER,
	CHAIN_PHP_INSTRUCTION, /* The register that PHP may keep that in. */
	CHAIN_FIRST_FREE_WORD,
};

/* [n] is word n. */
enum chain_op {
	CHAIN_STOP,
	CHAIN_ADD,		 /* [to] = [x] + [y] + value */
	CHAIN_SUBTRACT,		 /* [to] = [x] - [y] */
	CHAIN_MULTIPLY,		 /* [to] = [x] * ([y] + value) */
	CHAIN_FIELD,		 /* [to] = [x] >> y & value, whose sign is extended */
	CHAIN_APPEND,		 /* [to] = [x] << 32 | value's 32 bits */
	CHAIN_HASH,		 /* Mixes y words from [x] on into [to]. */
	CHAIN_JUMP_IF_EQUAL,	 /* To instruction `to`, if [x] == [y] + value */
	CHAIN_JUMP_IF_DIFFERENT, /* ... if [x] != [y] + value */
	CHAIN_JUMP_IF_BELOW,	 /* ... if [x] < [y] + value, unsigned */
	CHAIN_LOAD,		 /* y words from [to] on = those at [x] + value; or zeros */
	CHAIN_RECALL,		 /* [to] = what is remembered under the key [x]; or 0 */
	CHAIN_REMEMBER,		 /* [y] under the key [x], unless a copy failed since the recall */
	CHAIN_COPY,		 /* Sends [y] + value bytes at [x], filed under the key [to]. */
	CHAIN_EMIT,		 /* Adds a row of the kind `value` that holds [to], [x] and [y]. */
};

struct chain_instruction {
	__u8 op, to, x, y;
	__s32 value;
};

/* Rows come innermost first. */
enum chain_row_kind {
	CHAIN_ROW_FRAME, /* Code's address, its key, and the position in it. */
	/* The frames before it run in one native frame, which holds this address unless it is 0. */
	CHAIN_ROW_ENTRY,
	CHAIN_ROW_LOCK, /* The global lock's address, its last holder, and this thread. */
	CHAIN_ROW_HOLDS_LOCK,
	CHAIN_ROW_COLLECTING, /* This thread runs the garbage collector. */
	CHAIN_ROW_CALLS_OUT,  /* The innermost frame has called a function in C. */
	CHAIN_ROW_HINT,	      /* An address for the find_loop() of struct chain. */
	CHAIN_ROW_END,	      /* Without it, the chain is cut. */
};

struct chain_row {
	__u64 kind;
	union {
		__u64 words[3];
		struct {
			__u64 address, key, position;
		};
		struct {
			__u64 lock, last_holder, thread;
		};
	};
};

/* The payload of a RAW_RUNTIME_NOTE: memory that describes the code with this key. */
struct chain_copy {
	__u64 key, address, size;
	__u8 bytes[];
};

struct chain_machine {
	/* A window that starts at the last word stays within the array. */
	__u64 words[CHAIN_WORD_COUNT + CHAIN_WINDOW_LIMIT];
	__u64 next; /* The instruction. */
};

static inline __attribute__((always_inline)) __u64 chain_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/* Carries out an instruction that needs only the words. 0 if it is none of those. */
static inline __attribute__((always_inline)) int chain_compute(struct chain_machine *machine,
							       struct chain_instruction now)
{
	__u64 *to = &machine->words[now.to % CHAIN_WORD_COUNT];
	const __u64 *x = &machine->words[now.x % CHAIN_WORD_COUNT];
	__u64 value = (__u64)(__s64)now.value, y = machine->words[now.y % CHAIN_WORD_COUNT] + value;
	switch (now.op) {
	case CHAIN_ADD:
		*to = *x + y;
		return 1;
	case CHAIN_SUBTRACT:
		*to = *x - y;
		return 1;
	case CHAIN_MULTIPLY:
		*to = *x * y;
		return 1;
	case CHAIN_FIELD:
		*to = *x >> now.y % 64 & value;
		return 1;
	case CHAIN_APPEND:
		*to = *x << 32 | (__u32)value;
		return 1;
	case CHAIN_HASH:
		value = *to;
		for (unsigned i = 0; i < CHAIN_WINDOW_LIMIT && i < now.y; i++)
			value = chain_mix(value, x[i]);
		*to = value;
		return 1;
	case CHAIN_JUMP_IF_EQUAL:
		machine->next = *x == y ? now.to : machine->next;
		return 1;
	case CHAIN_JUMP_IF_DIFFERENT:
		machine->next = *x != y ? now.to : machine->next;
		return 1;
	case CHAIN_JUMP_IF_BELOW:
		machine->next = *x < y ? now.to : machine->next;
		return 1;
	default:
		return 0;
	}
}
