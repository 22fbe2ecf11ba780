/* An operand as an assembler writes it, which is how a static probe says where an argument is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define OPERAND_SYMBOL_SIZE 128

/* Its value is the sum of its parts, or what is in memory there. */
struct operand {
	int64_t offset;
	bool has_register, in_memory;
	uint8_t saved_index; /* Of the register, among the words of the kernel's struct pt_regs. */
	/* If there is one, the register is the instruction pointer, and stands for its address. */
	char symbol[OPERAND_SYMBOL_SIZE];
};
