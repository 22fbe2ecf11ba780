/* The functions of which arch.c makes its struct arch. */
#pragma once

#include "arch/arch.h"
#include "arch/arm64/a64.h"
#include "arch/frame_exit.h"

/* A signature lies above this. Linux maps code higher only for a program that asks for it. */
#define ARM64_ADDRESS_MASK ((1ULL << 48) - 1)

/* unwind.c */
bool arm64_may_end_call(const unsigned char *last);
enum step arm64_step_by_convention(struct stack_walk *walk, struct code_reader *code);
enum step arm64_step_from_stub(struct stack_walk *walk, struct code_reader *code);

/* read_ahead.c: frame_exit_find(), or the same without its EXIT_BUILDS_FRAME. */
struct frame_exit arm64_read_ahead(const struct frame_exit_query *query, uint64_t ip,
				   bool stops_at_new_frame);

/* instruction.c */
size_t arm64_instruction_size(struct bytes code);
bool arm64_describe(struct bytes code, uint64_t address, struct instruction *ret);
bool arm64_format(struct bytes code, uint64_t address, char text[INSTRUCTION_TEXT_SIZE]);
bool arm64_condition_holds(unsigned condition, uint64_t flags);
uint64_t arm64_stub_slot(struct bytes code, uint64_t address);
bool arm64_go_tls_offset(struct bytes code, uint64_t address, struct go_tls *ret);

/* operand.c */
bool arm64_parse_operand(const char *text, struct operand *ret);
