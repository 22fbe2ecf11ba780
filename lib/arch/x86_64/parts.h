/* The functions of which arch.c makes its struct arch. */
#pragma once

#include "arch/arch.h"

/* DWARF's numbers for x86-64. */
enum {
	DWARF_AX,
	DWARF_DX,
	DWARF_CX,
	DWARF_BX,
	DWARF_SI,
	DWARF_DI,
	DWARF_BP,
	DWARF_SP,
	DWARF_R8, /* And so on to R15. */
	DWARF_IP = 16,
};

extern const struct abi abi_x86_64, abi_i386;

/* unwind.c */
bool x86_may_end_call(const unsigned char *last);
enum step x86_step_by_convention(struct stack_walk *walk, struct code_reader *code);
enum step x86_step_from_stub(struct stack_walk *walk, struct code_reader *code);
void x86_undo_breakpoint(struct stack_walk *walk, struct code_reader *code);

/* instruction.c */
bool x86_describe(struct bytes code, uint64_t address, struct instruction *ret);
uint64_t x86_stub_slot(struct bytes code, uint64_t address);
bool x86_go_tls_offset(struct bytes code, uint64_t address, struct go_tls *ret);

/* operand.c */
bool x86_parse_operand(const char *text, struct operand *ret);
