/* One machine instruction, as far as the choice of places for probes depends on it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define INSTRUCTION_TEXT_SIZE 128
#define CONDITION_ALWAYS 16 /* The others are an architecture's own numbers. */

enum instruction_kind {
	INSTRUCTION_OTHER,
	INSTRUCTION_CALL,
	INSTRUCTION_RETURN,
	INSTRUCTION_JUMP,
	INSTRUCTION_BRANCH, /* A conditional jump. */
	INSTRUCTION_SYSCALL,
};

struct instruction {
	uint64_t address;
	uint64_t target;      /* 0 unless it is a direct jump or branch. */
	uint64_t literal;     /* The address of a constant among the code that it loads, */
	uint8_t literal_size; /* unless this is 0. */
	uint8_t size;
	uint8_t kind;
	uint8_t condition;
	bool grows_stack, shrinks_stack;
	bool sums;	     /* It adds two registers, as to find a case of a switch. */
	bool indexes_table;  /* It jumps to such a case. */
	bool is_landing_pad; /* It does nothing but allow an indirect jump to land here. */
	bool emulated;	     /* By the kernel at a uprobe, which is cheaper than stepping it. */
	bool unprobeable;
	/* It writes to the stack pointer, or a register with an argument of that language. */
	bool changes_c_arguments, changes_go_arguments;
};
